// Merges the states that the split attention kernel left for the spans of long rows.
//
// A warp takes 32 columns of one head, and 32 spans at a time. A maximum has no order, so the lanes
// find all those spans' factors at once, and only the additions remain to be done in turn.
#include "backends/cuda/kernels/attention_piece.cuh"

namespace isofuse::cuda {
namespace {

// Each lane has the weights of one span, and one column of the values of all.
struct Batch {
  __device__ Batch(const SplitParams& p, RowSpans spans, int first, int head, int column) {
    const int left = spans.count - first;
    const size_t state = size_t(spans.first + first) * p.heads() + head;
    weights = Lane() < left ? p.span_weights[state + Lane() * p.heads()] : float2{-kInfinity, 0};
    const float* from = p.span_values + state * p.keys.head_size + column;
    const unsigned stride = p.heads() * p.keys.head_size;
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) values[i] = i < left ? from[i * stride] : 0;
  }

  float2 weights;
  float values[kWarpSize];
};

struct State {
  __device__ void Merge(const Batch& batch) {
    float through = fmaxf(max, batch.weights.x);
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      through = fmaxf(through, __shfl_up_sync(kAllLanes, through, distance));
    }
    const float before = __shfl_up_sync(kAllLanes, through, 1);
    const Rescale own(Lane() == 0 ? max : before, batch.weights.x);
    max = __shfl_sync(kAllLanes, through, kWarpSize - 1);
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      Rescale rescale = own;
      rescale.keep = __shfl_sync(kAllLanes, own.keep, i);
      rescale.add = __shfl_sync(kAllLanes, own.add, i);
      sum = rescale(sum, __shfl_sync(kAllLanes, batch.weights.y, i));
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
  StartNextKernel();
  ForEachInWarps(p.rows * WarpsPerRow(p), [&](int item) {
    const RowSpans spans = p.tables.row_spans[item / WarpsPerRow(p)];
    const int in_row = item % WarpsPerRow(p) * kWarpSize + Lane();
    const int head = in_row / p.keys.head_size;
    const int column = in_row % p.keys.head_size;
    AwaitInputs(item == 0 ? stamp : nullptr);
    if (spans.count <= 1) return;
    State state;
    Batch batch(p, spans, 0, head, column);
    for (int first = 0; first < spans.count; first += kWarpSize) {
      const Batch next(p, spans, first + kWarpSize, head, column);
      state.Merge(batch);
      batch = next;
    }
    p.out[size_t(item) * kWarpSize + Lane()] = Normalised(state.value, state.sum);
  });
  AwaitInputs(nullptr);
}

}  // namespace

Launch MergeSpans(const SplitParams& params, const Hardware& hardware) {
  return Launch::Spread(Merge, params, params.rows * WarpsPerRow(params), hardware);
}

}  // namespace isofuse::cuda
