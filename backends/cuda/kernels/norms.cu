// Each lane or thread sums every 32nd or 256th element, left to right, and a butterfly adds those.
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
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int at = min(column + i * kWarpSize, end - 1);
        gained[i] = x[at] * p.gain[at];
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (column + i * kWarpSize < end) out[column + i * kWarpSize] = gained[i] * factor;
      }
    }
  });
}

// A block takes one row. Counting from its first element keeps a large mean from swamping the rest.
__global__ void __launch_bounds__(kThreads)
    Centre(const __grid_constant__ LayerNormParams p, Stamp stamp) {
  __shared__ float scratch[kWarps];
  StartNextKernel();
  AwaitInputs(stamp);
  for (int row = blockIdx.x; row < p.groups; row += gridDim.x) {
    const size_t first = static_cast<size_t>(row) * p.width;
    const auto x = [&](int i) {
      return p.term ? p.x[first + i] + p.term[first + i] : p.x[first + i];
    };
    const auto mean_of = [&](auto term) {
      float sum = 0;
#pragma unroll 4
      for (int i = threadIdx.x; i < p.width; i += kThreads) sum += term(i);
      return BlockReduce(sum, scratch, Plus{}) / p.width;
    };
    const float origin = x(0);
    const float mean = mean_of([&](int i) { return x(i) - origin; });
    const auto centred = [&](int i) { return x(i) - origin - mean; };
    const float factor =
        rsqrtf(mean_of([&](int i) { return centred(i) * centred(i); }) + p.epsilon);
    for (int i = threadIdx.x; i < p.width; i += kThreads) {
      const float y = fmaf(centred(i) * factor, p.gain[i], p.bias[i]);
      if (p.term) p.sum[first + i] = x(i);
      p.out[first + i] = y;
    }
  }
}

// A warp takes one head, and a lane kPairs of its pairs.
template <int kPairs>
__global__ void __launch_bounds__(kThreads)
    FinishHeads(const __grid_constant__ HeadNormParams p, Stamp stamp) {
  StartNextKernel();
  const int size = p.keys.head_size;
  const int stride = p.rotation.pair_stride;
  const int heads = p.q.count + p.k.count;
  ForEachInWarps(p.tokens * heads, [&](int item) {
    const int token = item / heads;
    const bool is_key = item % heads >= p.q.count;
    const HeadNormParams::Heads& kind = is_key ? p.k : p.q;
    const int head = item % heads - is_key * p.q.count;
    const size_t offset = (static_cast<size_t>(token) * kind.count + head) * size;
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
      turns[i] = p.rotation.Turn(row.position, pair);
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
      if (is_key) {
        Store(p.keys, row.slot, head * size + firsts[i], y.x);
        Store(p.keys, row.slot, head * size + firsts[i] + stride, y.y);
      } else {
        p.queries[offset + firsts[i]] = y.x;
        p.queries[offset + firsts[i] + stride] = y.y;
      }
    }
  });
  AwaitInputs(nullptr);
}

// A block takes one group, and each thread keeps a running maximum and sum in one pass. Masked
// elements change neither, so a row of scores gives the same bits in any size of context.
__global__ void __launch_bounds__(kThreads)
    OnlineSoftmax(const __grid_constant__ Groups p, Stamp stamp) {
  __shared__ float scratch[kWarps];
  StartNextKernel();
  AwaitInputs(stamp);
  for (int group = blockIdx.x; group < p.groups; group += gridDim.x) {
    const float* x = p.x + static_cast<size_t>(group) * p.width;
    float own_peak = -kInfinity;
    float sum = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < p.width; i += kThreads) {
      const float raised = fmaxf(own_peak, x[i]);
      sum = fmaf(sum, SoftmaxWeight(own_peak, raised), SoftmaxWeight(x[i], raised));
      own_peak = raised;
    }
    const float peak = BlockReduce(own_peak, scratch, Max{});
    sum = BlockReduce(sum * SoftmaxWeight(own_peak, peak), scratch, Plus{});
    const float factor = sum == 0 ? 0 : __frcp_rn(sum);
    float* out = p.out + static_cast<size_t>(group) * p.width;
    for (int i = threadIdx.x; i < p.width; i += kThreads)
      out[i] = SoftmaxWeight(x[i], peak) * factor;
  }
}

}  // namespace

Launch RmsNorm(const RmsNormParams& params, const Hardware& hardware) {
  return Launch::Spread(Normalise, params,
                        static_cast<size_t>(params.groups) * CeilDiv(params.width, SliceOf(params)),
                        hardware);
}

Launch LayerNorm(const LayerNormParams& params, const Hardware& hardware) {
  return Launch::Spread(Centre, params, static_cast<size_t>(params.groups) * kWarps, hardware);
}

Launch NormAndRotateHeads(const HeadNormParams& params, const Hardware& hardware) {
  const int pairs = CeilDiv(params.keys.head_size / 2, kWarpSize);
  return Launch::Spread(pairs == 1   ? FinishHeads<1>
                        : pairs == 2 ? FinishHeads<2>
                                     : FinishHeads<4>,
                        params, params.tokens * (params.q.count + params.k.count), hardware);
}

Launch Softmax(const Groups& params, const Hardware& hardware) {
  return Launch::Spread(OnlineSoftmax, params, static_cast<size_t>(params.groups) * kWarps,
                        hardware);
}

}  // namespace isofuse::cuda
