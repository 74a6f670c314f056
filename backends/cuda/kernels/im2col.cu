// A thread copies one unit of channels, four if possible, for several consecutive rows of the
// result, and its neighbours the next units. So it divides only once, and loads and stores are
// coalesced.
#include "backends/cuda/kernels/im2col.h"
#include "backends/cuda/kernels/math.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kThreadRows = 8;

struct Params : Im2colParams {
  unsigned steps_down;
  unsigned steps_across;
  unsigned pixel_units;
  unsigned row_units;
};

template <int kUnit>
__global__ void __launch_bounds__(kThreads) Unfold(const __grid_constant__ Params p, Stamp stamp) {
  using Unit = Floats<kUnit>;
  StartNextKernel();
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  const unsigned first_row = index / p.row_units * kThreadRows;
  const unsigned unit = index % p.row_units;
  const unsigned tap = unit / p.pixel_units;
  unsigned across = first_row % p.steps_across;
  unsigned down = first_row / p.steps_across % p.steps_down;
  unsigned image = first_row / p.steps_across / p.steps_down;
  AwaitInputs(stamp);

  Unit units[kThreadRows] = {};
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i) {
    // A place before the image wraps around to one past it.
    const unsigned x = p.across.Place(across, tap % p.across.window);
    const unsigned y = p.down.Place(down, tap / p.across.window);
    const unsigned pixel = (image * p.down.size + y) * p.across.size + x;
    if (first_row + i < p.rows && x < p.across.size && y < p.down.size)
      units[i] = Unit::In(p.x)[pixel * p.pixel_units + unit % p.pixel_units];
    if (++across == p.steps_across) across = 0, ++down;
    if (down == p.steps_down) down = 0, ++image;
  }
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i) {
    if (first_row + i < p.rows) Unit::In(p.out)[(first_row + i) * p.row_units + unit] = units[i];
  }
}

}  // namespace

Launch Im2col(const Im2colParams& params) {
  const bool quads = params.channels % 4 == 0;
  Params p = {params};
  p.steps_down = p.down.steps();
  p.steps_across = p.across.steps();
  p.pixel_units = p.channels / (quads ? 4 : 1);
  p.row_units = p.down.window * p.across.window * p.pixel_units;
  const unsigned threads = CeilDiv(p.rows, kThreadRows) * p.row_units;
  return {quads ? Unfold<4> : Unfold<1>, p, dim3(CeilDiv(threads, kThreads))};
}

}  // namespace isofuse::cuda
