// Three products of one input, with their head norms, rotations and cache writes, as one op.
#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

// product -> [norm] -> [rope] -> [cache write]
struct Branch {
  const ops::Product* product = nullptr;
  const ops::RmsNorm* norm = nullptr;
  const ops::Rope* rope = nullptr;
  const ops::CacheWrite* write = nullptr;
  std::vector<ValueId> absorbed;
};

Branch Follow(const Rewriter& rewriter, const ops::Product* product) {
  Branch branch{product};
  ValueId end = product->out;
  const auto extend = [&]<typename T>(const T*& stage) {
    const std::vector<const T*> readers = rewriter.Readers<T>(end);
    if (readers.empty()) return;
    stage = readers.front();
    branch.absorbed.push_back(end);
    end = OperandsOf(*stage).outputs.front();
  };
  extend(branch.norm);
  extend(branch.rope);
  extend(branch.write);
  return branch;
}

const char* Obstacle(const Graph& graph, const Branch& q, const Branch& k) {
  const ops::Rotation& rotation = k.rope->rotation;
  if (q.rope->rotation.table != rotation.table || q.rope->rotation.pairing != rotation.pairing) {
    return "queries and keys are rotated differently";
  }
  const int head_size = graph[rotation.table].columns;
  if (graph[k.write->cache].shape.head_size != head_size) return "the rotation is not by heads";
  if ((q.norm == nullptr) != (k.norm == nullptr)) return "only one of queries and keys has a norm";
  for (const ops::RmsNorm* norm : {q.norm, k.norm}) {
    if (norm && graph[norm->norm.gain].columns != head_size) return "a norm is not by heads";
  }
  return nullptr;
}

std::optional<ops::Norm> NormOf(const Branch& branch) {
  return branch.norm ? std::optional(branch.norm->norm) : std::nullopt;
}

}  // namespace

Match FuseQkv(Rewriter& rewriter, const Op& anchor) {
  const auto* write = std::get_if<ops::CacheWrite>(&anchor);
  const auto* values = write ? rewriter.Writer<ops::Product>(write->x) : nullptr;
  if (!values) return {};

  Branch q;
  Branch k;
  for (const ops::Product* sibling : rewriter.Readers<ops::Product>(values->input.x)) {
    if (Branch branch = Follow(rewriter, sibling); branch.rope) (branch.write ? k : q) = branch;
  }
  if (!q.product || !k.product) {
    return Match::Declined("no rotated queries and keys come from the same input");
  }
  if (const char* obstacle = Obstacle(rewriter.graph(), q, k)) return Match::Declined(obstacle);

  std::vector<ValueId> absorbed = {values->out};
  absorbed.insert(absorbed.end(), q.absorbed.begin(), q.absorbed.end());
  absorbed.insert(absorbed.end(), k.absorbed.begin(), k.absorbed.end());
  return Match::Absorbing(rewriter, absorbed,
                          ops::QkvProduct{.input = values->input,
                                          .q = q.product->projection,
                                          .k = k.product->projection,
                                          .v = values->projection,
                                          .q_norm = NormOf(q),
                                          .k_norm = NormOf(k),
                                          .rotation = k.rope->rotation,
                                          .queries = q.rope->out,
                                          .key_cache = k.write->cache,
                                          .value_cache = write->cache});
}

}  // namespace isofuse::fusion
