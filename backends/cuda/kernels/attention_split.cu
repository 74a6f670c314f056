// Attention for a few rows, bound by latency or by how fast the cache can be read (see
// attention.h). Each block takes spans in turn, and leaves the states of long rows for MergeSpans.
#include "backends/cuda/kernels/attention_span.cuh"

namespace isofuse::cuda {
namespace {

template <int kHeadSize, AttentionKind kKind>
__global__ void __launch_bounds__(kThreads, 2)
    Split(const __grid_constant__ SplitParams p, Stamp stamp) {
  extern __shared__ __align__(128) std::byte memory[];
  StartNextKernel();
  using Work = typename SpanAttention<kHeadSize, kKind>::Work;
  const unsigned items = Work::Count(p);
  Work item(p, blockIdx.x, items);
  if (item.keys == 0) return AwaitInputs(stamp);

  SpanAttention<kHeadSize, kKind> attention(p, *reinterpret_cast<SpanMemory<kHeadSize>*>(memory));
  Work next(p, item.index + gridDim.x, items);
  attention.Prefetch(item);
  AwaitInputs(stamp);
  attention.FetchKeys(item);
  attention.FetchValues(item);
#pragma unroll 1
  while (true) {
    attention.StageQueries(item);
    __syncthreads();
    attention.AttendToPiece(item, next);
    __syncthreads();
    attention.MergePieces(item, [&](int query, int column, PairState state) {
      if (item.alone) return attention.StoreResult(item, query, column, state);
      attention.StoreState(item, query, column, state);
    });
    if (next.keys == 0) return;
    item = next;
    __syncthreads();
    attention.FetchValues(item);
    next = Work(p, item.index + gridDim.x, items);
  }
}

}  // namespace

Launch SplitAttention(const SplitParams& params, const Hardware& hardware) {
  void (*kernel)(SplitParams, Stamp) = nullptr;
  WithKernelShape(params, [&](auto size, auto kind) {
    kernel = Split<decltype(size)::value, decltype(kind)::value>;
  });
  Launch launch = Launch::Resident(kernel, params, hardware);
  // With many short rows, a second block on each multiprocessor hides the latency of the first.
  if (hardware.has_two_places() && params.rows * params.keys.heads > hardware.multiprocessors)
    launch.grid.x *= 2;
  return launch;
}

}  // namespace isofuse::cuda
