// RMS norms. Each lane sums every 32nd element, left to right, and a butterfly adds those.
#include "backends/cuda/kernels/head_norm.cuh"
#include "backends/cuda/kernels/kv_cache.cuh"

namespace isofuse::cuda {
namespace {

constexpr int kLaneColumns = 8;
constexpr int kWarpColumns = kLaneColumns * kWarpSize;

struct SlicedParams : RmsNormParams {
  int slice;  // The columns that one warp writes.
};

// A lane's share of kWarpColumns from `first` on, with zeros from `end`.
struct Stretch {
  __device__ Stretch(const float* row, int first, int end) {
#pragma unroll
    for (int i = 0; i < kLaneColumns; ++i)
      at[i] = Column(first, i) < end ? row[Column(first, i)] : 0;
  }

  __device__ static int Column(int first, int i) { return first + i * kWarpSize + Lane(); }

  __device__ float AddSquares(float sum) const {
#pragma unroll
    for (const float x : at) sum = fmaf(x, x, sum);
    return sum;
  }

  float at[kLaneColumns];
};

__device__ float LaneSquaresOfRow(const float* row, int width) {
  float squares = 0;
#pragma unroll 4
  for (int first = 0; first < width; first += kWarpColumns)
    squares = Stretch(row, first, width).AddSquares(squares);
  return squares;
}

// A slice's first stretch is loaded at once, so that a head takes one trip to memory.
__global__ void __launch_bounds__(kThreads)
    Normalise(const __grid_constant__ SlicedParams p, Stamp stamp) {
  StartNextKernel();
  const int slice = p.slice;
  const int slices = CeilDiv(p.width, slice);
  ForEachInWarps(p.groups * slices, [&](int item) {
    const int group = item / slices;
    const size_t row = static_cast<size_t>(group) * p.width;
    int first = item % slices * slice;
    const int end = min(first + slice, p.width);
    Stretch gain(p.gain, first, end);
    AwaitInputs(item == 0 ? stamp : nullptr);
    Stretch x(p.x + row, first, end);
    Stretch times(p.times + row, first, p.times ? end : 0);
    const float squares = p.squares                 ? LaneSquares(p.squares, group, p.width).Sum()
                          : p.width <= kWarpColumns ? x.AddSquares(0)
                                                    : LaneSquaresOfRow(p.x + row, p.width);
    const float factor = InverseRms(squares, p.width, p.epsilon);
    while (true) {
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) {
        const int column = Stretch::Column(first, i);
        StoreIf(column < end, p.out + row + column,
                x.at[i] * gain.at[i] * factor * (p.times ? times.at[i] : 1));
      }
      first += kWarpColumns;
      if (first >= end) return;
      gain = {p.gain, first, end};
      x = {p.x + row, first, end};
      times = {p.times + row, first, p.times ? end : 0};
    }
  });
  AwaitInputs(nullptr);
}

// Leaves `head` counting within its part.
__device__ const HeadNormParams::Part& PartOf(const HeadNormParams& p, int& head) {
  int index = 0;
  while (head >= p.parts[index].heads) head -= p.parts[index++].heads;
  return p.parts[index];
}

// A warp takes one head, and a lane kFours fours of its columns.
template <int kFours>
__global__ void __launch_bounds__(kThreads)
    FinishHeads(const __grid_constant__ HeadNormParams p, Stamp stamp) {
  StartNextKernel();
  const int size = p.head_size;
  const int heads = p.heads();
  ForEachInWarps(p.tokens * heads, [&](int item) {
    const int token = item / heads;
    int head = item % heads;
    const HeadNormParams::Part& part = PartOf(p, head);
    const size_t among_all = static_cast<size_t>(token) * part.heads + head;
    const TokenRow row = p.rows[token];
    LaneOfHead<kFours> own(part, size, row.position);
    AwaitInputs(item == 0 ? stamp : nullptr);
    own.Load(part, part.x + among_all * size);
    own.Finish(part, own.Factor(part), [&](int column, float2 couple) {
      if (part.out == nullptr) {
        StoreHalf(part.cache, token, row.slot, head * size + column, couple.x);
        StoreHalf(part.cache, token, row.slot, head * size + column + 1, couple.y);
      } else {
        *reinterpret_cast<float2*>(part.out + among_all * size + column) = couple;
      }
    });
  });
  AwaitInputs(nullptr);
}

}  // namespace

Launch RmsNorm(const RmsNormParams& params, const Hardware& hardware) {
  // Without partial sums, each warp of a row reads all of it. That pays only if they would be idle.
  const size_t stretches = static_cast<size_t>(params.groups) * CeilDiv(params.width, kWarpColumns);
  if (params.squares || std::cmp_less_equal(stretches, hardware.multiprocessors * kWarps))
    return Launch::Spread(Normalise, SlicedParams{params, kWarpColumns}, stretches, hardware);
  return Launch::Spread(Normalise, SlicedParams{params, params.width}, params.groups, hardware);
}

Launch NormAndRotateHeads(const HeadNormParams& params, const Hardware& hardware) {
  const int fours = CeilDiv(params.head_size / 4, kWarpSize);
  const auto kernel = fours == 1 ? FinishHeads<1> : fours == 2 ? FinishHeads<2> : FinishHeads<4>;
  const int warps = params.tokens * params.heads();
  // Leaving its place to attention lets that fetch its keys sooner.
  if (hardware.has_two_places() && warps <= Launch::kMaxSlightBlocks * kWarps)
    return {kernel, params, dim3(CeilDiv(warps, kWarps))};
  return Launch::Spread(kernel, params, warps, hardware);
}

}  // namespace isofuse::cuda
