// Attention of a few rows to a short fixed cache, without a second kernel (see attention.h).
//
// A cluster has a block for each span of one cache head. The blocks deal the queries out among
// themselves, send each its states, and merge them in order.
#include "backends/cuda/kernels/attention_span.cuh"
#include "backends/cuda/kernels/cluster.cuh"

namespace isofuse::cuda {
namespace {

template <int kHeadSize>
struct ClusterMemory {
  static constexpr int kPairs = HeadShape<kHeadSize>::kColumns / 2;

  SpanMemory<kHeadSize, AttentionKind::kGeneral> span;
  // For each of the block's queries, a row from each span: its base, its sum and two columns.
  float4 states[kMaxQueryGroup + kMaxClusterBlocks - 1][kPairs];
  Mailbox mailbox;
};

static_assert(sizeof(ClusterMemory<kMaxGeneralHead>) <= Hardware::kLeastSharedBytes);

template <int kHeadSize>
__global__ void __launch_bounds__(kThreads, 2)
    Clustered(const __grid_constant__ SplitParams p, Stamp stamp) {
  using Attention = SpanAttention<kHeadSize, AttentionKind::kGeneral>;
  constexpr unsigned kPairs = ClusterMemory<kHeadSize>::kPairs;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<ClusterMemory<kHeadSize>*>(memory);
  StartNextKernel();
  const typename Attention::Work item(p, blockIdx.y * gridDim.x + blockIdx.x, ~0u);
  const typename Attention::Work no_next(p, 0, 0);
  const unsigned spans = p.fixed_spans();
  const unsigned own_span = blockIdx.y % spans;
  const unsigned own_queries = (item.queries(p) + spans - 1 - own_span) / spans;
  shared.mailbox.Open(own_queries * spans * sizeof(shared.states[0]));
  Attention attention(p, shared.span);
  attention.Prefetch(item);
  AwaitInputs(stamp);

  attention.StageQueries(item);  // First, or they would wait behind all the keys and values.
  attention.FetchKeys(item);
  attention.FetchValues(item);
  attention.FindWeights(item, no_next);
  attention.WeighValues(item, [&](unsigned query, unsigned column, const auto& states) {
    const unsigned block = query % spans;
    float4* to = &shared.states[query - block + own_span][column / 2];
#pragma unroll
    for (const float2 values : states.values) {
      shared.mailbox.Send(block, to, {states.weights.x, states.weights.y, values.x, values.y});
      to += 4;
    }
  });
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < own_queries * kPairs; i += kThreads) {
    const unsigned first_row = i / kPairs * spans;
    shared.mailbox.AwaitAll();
    float4 total = {-kInfinity, 0, 0, 0};
#pragma unroll 1
    for (unsigned span = 0; span < spans; ++span) {
      const float4 sent = shared.states[first_row + span][i % kPairs];
      const Rescale merged(total.x, sent.x);
      total = {merged.max, merged(total.y, sent.y), merged(total.z, sent.z),
               merged(total.w, sent.w)};
    }
    attention.StoreResult(item, first_row + own_span, i % kPairs * 2,
                          PairStates<1>{{total.x, total.y}, {{total.z, total.w}}});
  }
}

}  // namespace

std::optional<Launch> ClusteredAttention(const SplitParams& params, const Hardware& hardware) {
  const int spans = params.fixed_spans();
  if (!hardware.clusters || spans == 1 || spans > kMaxClusterBlocks) return std::nullopt;
  std::optional<Launch> launch;
  WithHeadSize(params.keys.head_size, [&](auto size) {
    constexpr int kHeadSize = std::min(decltype(size)::value, kMaxGeneralHead);
    const dim3 grid(params.keys.heads * HeadShape<kHeadSize>::kParts,
                    CeilDiv(params.rows, params.rows_together()) * spans);
    launch.emplace(Clustered<kHeadSize>, params, grid, kThreads, hardware.resident_shared_bytes);
    launch->cluster_height = spans;
  });
  return launch;
}

}  // namespace isofuse::cuda
