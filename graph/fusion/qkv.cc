// The products that feed one attention from one input, with their head norms, rotations and cache
// writes, as one op.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

// product -> [norm] -> [rope] -> [cache write], as one part.
struct Branch {
  ValueId input;
  ops::Part part;
  std::vector<ValueId> absorbed;
};

// Nothing unless `end` comes from a product, through ops on heads of `head_size`.
std::optional<Branch> BranchTo(const Rewriter& rewriter, ValueId end, int head_size) {
  const Graph& graph = rewriter.graph();
  std::vector<ops::Stage> stages;
  std::vector<ValueId> passed = {end};
  const auto climb = [&](ops::Stage stage, ValueId x) {
    stages.insert(stages.begin(), stage);
    passed.push_back(x);
  };
  const auto* write = rewriter.Writer<ops::CacheWrite>(end);
  if (write) climb(ops::stage::Cache{end}, write->x);
  const auto* rope = rewriter.Writer<ops::Rope>(passed.back());
  if (rope && graph.head_size(rope->rotation) == head_size)
    climb(ops::stage::Rotate{rope->rotation}, rope->x);
  const auto* norm = rewriter.Writer<ops::RmsNorm>(passed.back());
  if (norm && graph[norm->norm.gain].columns == head_size)
    climb(ops::stage::HeadNorm{norm->norm}, norm->x);

  const ops::Product* product = rewriter.LoneProduct(passed.back());
  if (!product || product->experts) return std::nullopt;
  Branch branch = {product->input.x, product->parts[0], {passed.begin() + 1, passed.end()}};
  branch.part.stages.insert(branch.part.stages.end(), stages.begin(), stages.end());
  branch.part.out = write ? std::nullopt : std::optional(end);
  return branch;
}

// The queries and the two caches of the attention that `op` ends, fused or not.
std::vector<ValueId> OperandsOfAttention(const Rewriter& rewriter, const Op& op) {
  if (const auto* fused = std::get_if<ops::Attention>(&op))
    return {fused->queries, fused->key_cache, fused->value_cache};
  const auto* values = std::get_if<ops::AttentionValues>(&op);
  if (!values) return {};
  const Op* writer = rewriter.WriterOf(values->weights);
  while (writer && !std::holds_alternative<ops::AttentionScores>(*writer)) {
    const std::vector<ValueId> inputs = OperandsOf(*writer).inputs;
    writer = inputs.empty() ? nullptr : rewriter.WriterOf(inputs[0]);
  }
  if (!writer) return {};
  const auto& scores = std::get<ops::AttentionScores>(*writer);
  return {scores.queries, scores.key_cache, values->value_cache};
}

// The keys and values that the model only keeps for its draft heads, if `op` writes the keys.
std::vector<ValueId> CachesOfHeads(const Graph& graph, const Op& op) {
  const auto* write = std::get_if<ops::CacheWrite>(&op);
  if (!write) return {};
  std::vector<ValueId> caches;
  for (const Value& value : graph.values) {
    if (value.home && value.shape.is_state() && caches.size() < 2) caches.push_back(*value.home);
  }
  return caches.size() == 2 && caches[0] == write->cache ? caches : std::vector<ValueId>();
}

}  // namespace

Match FuseQkv(Rewriter& rewriter, const Op& anchor) {
  std::vector<ValueId> ends = OperandsOfAttention(rewriter, anchor);
  if (ends.empty()) ends = CachesOfHeads(rewriter.graph(), anchor);
  if (ends.empty()) return {};
  const int head_size = rewriter.graph().cache(ends[ends.size() - 2]).head_size;
  if (rewriter.graph().cache(ends.back()).head_size != head_size)
    return Match::Declined("keys and values have heads of two sizes");

  ops::Product fused;
  std::vector<ValueId> absorbed;
  for (const ValueId end : ends) {
    const std::optional<Branch> branch = BranchTo(rewriter, end, head_size);
    if (fused.parts.empty() && !branch) return {};
    if (fused.parts.empty()) fused.input.x = branch->input;
    // A cache may be another layer's, or be made from another entry point's rows.
    if (!branch || branch->input != fused.input.x) break;
    fused.parts.push_back(branch->part);
    absorbed.insert(absorbed.end(), branch->absorbed.begin(), branch->absorbed.end());
  }
  return fused.has_heads() ? Match::Absorbing(rewriter, absorbed, std::move(fused)) : Match();
}

}  // namespace isofuse::fusion
