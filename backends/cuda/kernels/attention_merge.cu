// Merges the states that the split attention kernel left for the spans of long rows.
//
// A warp takes 32 columns of one head, and 32 spans at a time. A maximum has no order, so the lanes
// find all those spans' factors at once, and only the additions remain to be done in turn.
#include "backends/cuda/kernels/attention_piece.cuh"

namespace isofuse::cuda {
namespace {

// Each lane has the weights of one span, and one column of the values of all.
struct Batch {
  __device__ Batch(const SplitParams& p, RowSpans spans, int first, int column) {
    const int left = spans.count - first;
    const float2* own = p.states.Weights(column / p.keys.head_size, spans.first + first + Lane());
    weights = Lane() < left ? *own : float2{-kInfinity, 0};
    const float* from = p.states.Values(column, spans.first + first);
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) values[i] = i < left ? from[i * kWarpSize] : 0;
  }

  float2 weights;
  float values[kWarpSize];
};

struct State {
  __device__ void Merge(const Batch& batch, float4 (&terms)[kWarpSize]) {
    float through = fmaxf(max, batch.weights.x);
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      through = fmaxf(through, __shfl_up_sync(kAllLanes, through, distance));
    }
    const float before = __shfl_up_sync(kAllLanes, through, 1);
    const Rescale own(Lane() == 0 ? max : before, batch.weights.x);
    max = __shfl_sync(kAllLanes, through, kWarpSize - 1);
    __syncwarp();
    terms[Lane()] = {own.keep, own.add, batch.weights.y};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      const float4 term = terms[i];
      Rescale rescale = own;
      rescale.keep = term.x, rescale.add = term.y;
      sum = rescale(sum, term.z);
      value = rescale(value, batch.values[i]);
    }
  }

  float max = -kInfinity;
  float sum = 0;
  float value = 0;
};

constexpr int WarpsPerRow(const SplitParams& p) { return p.heads() * p.keys.head_size / kWarpSize; }

__global__ void __launch_bounds__(kThreads, 2)
    Merge(const __grid_constant__ SplitParams p, Stamp stamp) {
  extern __shared__ __align__(16) float4 terms[][kWarpSize];
  StartNextKernel();
  ForEachInWarps(p.rows * WarpsPerRow(p), [&](int item) {
    const int row = item / WarpsPerRow(p);
    RowSpans spans = {row * p.fixed_spans(), p.fixed_spans()};
    int first_seen = 0;
    if (!p.in_arena) spans = p.tables.row_spans[row];
    if (p.fixed_keys == 0) {
      const int position = p.tables.rows[row].position;
      const int first_listed = position / kAttentionSpan + 1 - spans.count;
      first_seen = max(max(position + 1 - p.window, 0) / kAttentionSpan - first_listed, 0);
    }
    const int column = item % WarpsPerRow(p) * kWarpSize + Lane();
    AwaitInputs(item == 0 ? stamp : nullptr);
    if (spans.count <= 1) return;
    State state;
    Batch batch(p, spans, first_seen, column);
    for (int first = first_seen; first < spans.count; first += kWarpSize) {
      const Batch next(p, spans, first + kWarpSize, column);
      state.Merge(batch, terms[threadIdx.x / kWarpSize]);
      batch = next;
    }
    p.out[static_cast<size_t>(item) * kWarpSize + Lane()] =
        Normaliser(p, column / p.keys.head_size, state.max, state.sum)(state.value);
  });
  AwaitInputs(nullptr);
}

}  // namespace

Launch MergeSpans(const SplitParams& params, const Hardware& hardware) {
  Launch launch = Launch::Spread(Merge, params, params.rows * WarpsPerRow(params), hardware);
  launch.shared_bytes = std::max<int>(launch.shared_bytes, kThreads * sizeof(float4));
  return launch;
}

}  // namespace isofuse::cuda
