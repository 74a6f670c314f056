// RMS norms. Each lane sums every 32nd element, left to right, and a butterfly adds those.
#include "backends/cuda/kernels/kv_cache.cuh"
#include "backends/cuda/kernels/norms.h"

namespace isofuse::cuda {
namespace {

// With partial sums, a warp needs nothing else of its row, so a row spreads over many warps.
constexpr int SliceOf(const RmsNormParams& p) { return p.squares ? 8 * kWarpSize : p.width; }

__global__ void __launch_bounds__(kThreads)
    Normalise(const __grid_constant__ RmsNormParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  const int slice = SliceOf(p);
  const int slices = CeilDiv(p.width, slice);
  ForEachInWarps(p.groups * slices, [&](int item) {
    const int group = item / slices;
    const float* x = p.x + static_cast<size_t>(group) * p.width;
    float* out = p.out + static_cast<size_t>(group) * p.width;
    float squares = 0;
    if (p.squares) {
      squares = LaneSquares(p.squares, group, p.width);
    } else {
#pragma unroll 8
      for (int i = Lane(); i < p.width; i += kWarpSize) squares = fmaf(x[i], x[i], squares);
    }
    const float factor = InverseRms(squares, p.width, p.epsilon);
    const int first = item % slices * slice;
    const int end = min(first + slice, p.width);
    for (int column = first + Lane(); column < end; column += 8 * kWarpSize) {
      float gained[8];
      float times[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int at = min(column + i * kWarpSize, end - 1);
        gained[i] = x[at] * p.gain[at];
        times[i] = p.times ? p.times[static_cast<size_t>(group) * p.width + at] : 1;
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (column + i * kWarpSize < end)
          out[column + i * kWarpSize] = gained[i] * factor * times[i];
      }
    }
  });
}

// Leaves `head` counting within its part.
__device__ const HeadNormParams::Part& PartOf(const HeadNormParams& p, int& head) {
  int index = 0;
  while (head >= p.parts[index].heads) head -= p.parts[index++].heads;
  return p.parts[index];
}

// A warp takes one head, and a lane kPairs of its pairs.
template <int kPairs>
__global__ void __launch_bounds__(kThreads)
    FinishHeads(const __grid_constant__ HeadNormParams p, Stamp stamp) {
  StartNextKernel();
  const int size = p.head_size;
  const int heads = p.heads();
  ForEachInWarps(p.tokens * heads, [&](int item) {
    const int token = item / heads;
    int head = item % heads;
    const HeadNormParams::Part& kind = PartOf(p, head);
    const int stride = kind.rotation.pair_stride;
    const size_t offset = (static_cast<size_t>(token) * kind.heads + head) * size;
    const TokenRow row = p.rows[token];
    const auto active = [&](int i) { return i * kWarpSize + Lane() < size / 2; };

    int firsts[kPairs];
    float2 gains[kPairs];
    float2 turns[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int pair = active(i) ? i * kWarpSize + Lane() : 0;
      firsts[i] = FirstOfPair(pair, stride);
      gains[i] = {kind.gain[firsts[i]], kind.gain[firsts[i] + stride]};
      turns[i] = kind.rotation.turns ? kind.rotation.Turn(row.position, pair) : float2{1, 0};
    }
    AwaitInputs(item == 0 ? stamp : nullptr);

    float2 pairs[kPairs];
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      pairs[i] = {kind.x[offset + firsts[i]], kind.x[offset + firsts[i] + stride]};
      if (active(i)) squares = fmaf(pairs[i].y, pairs[i].y, fmaf(pairs[i].x, pairs[i].x, squares));
    }
    const float factor = InverseRms(squares, size, kind.epsilon);

#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (!active(i)) break;
      const float2 y =
          Rotate({pairs[i].x * gains[i].x * factor, pairs[i].y * gains[i].y * factor}, turns[i]);
      if (kind.out == nullptr) {
        StoreHalf(kind.cache, token, row.slot, head * size + firsts[i], y.x);
        StoreHalf(kind.cache, token, row.slot, head * size + firsts[i] + stride, y.y);
      } else {
        kind.out[offset + firsts[i]] = y.x;
        kind.out[offset + firsts[i] + stride] = y.y;
      }
    }
  });
  AwaitInputs(nullptr);
}

}  // namespace

Launch RmsNorm(const RmsNormParams& params, const Hardware& hardware) {
  return Launch::Spread(Normalise, params,
                        static_cast<size_t>(params.groups) * CeilDiv(params.width, SliceOf(params)),
                        hardware);
}

Launch NormAndRotateHeads(const HeadNormParams& params, const Hardware& hardware) {
  const int pairs = CeilDiv(params.head_size / 2, kWarpSize);
  return Launch::Spread(pairs == 1   ? FinishHeads<1>
                        : pairs == 2 ? FinishHeads<2>
                        : pairs <= 4 ? FinishHeads<4>
                                     : FinishHeads<8>,
                        params, params.tokens * params.heads(), hardware);
}

}  // namespace isofuse::cuda
