// Three products of one input, with their head norms, rotations and cache writes, as one op.
#include <algorithm>

#include "absl/strings/str_cat.h"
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

// A model without RoPE shares the kernel by turning its heads through no angle, which is exact.
ops::Rotation NoRotation(Rewriter& rewriter, ValueId cache) {
  const Graph& graph = rewriter.graph();
  const int positions = graph.positions(cache);
  const int head_size = graph[cache].shape.head_size;
  const std::string name = absl::StrCat("no_rotation.", positions, "x", head_size);
  const auto made = std::ranges::find(graph.weights, name, &Weight::name);
  auto table = static_cast<WeightId>(made - graph.weights.begin());
  if (made == graph.weights.end()) {
    std::vector<float> turns(static_cast<size_t>(positions) * head_size);
    for (size_t i = 0; i < turns.size(); i += 2) turns[i] = 1;
    table = rewriter.AddWeight(Weight::FromFloats(name, positions, std::move(turns)));
  }
  return {table, ops::Pairing::kAdjacent};
}

// Without rotations, only the attention that reads them tells queries from keys.
Match FuseUnrotated(Rewriter& rewriter, const ops::Attention& attention) {
  const auto cached = [&](ValueId cache) {
    const auto* write = rewriter.Writer<ops::CacheWrite>(cache);
    return write ? rewriter.Writer<ops::Product>(write->x) : nullptr;
  };
  const auto* q = rewriter.Writer<ops::Product>(attention.queries);
  const ops::Product* k = cached(attention.key_cache);
  const ops::Product* v = cached(attention.value_cache);
  if (!q || !k || !v || q->input.x != k->input.x || q->input.x != v->input.x) return {};
  const int head_size = rewriter.graph()[attention.key_cache].shape.head_size;
  if (head_size % 2 != 0) return Match::Declined("the head size is odd");
  return Match::Absorbing(rewriter, {k->out, v->out},
                          ops::QkvProduct{.input = q->input,
                                          .q = q->projection,
                                          .k = k->projection,
                                          .v = v->projection,
                                          .rotation = NoRotation(rewriter, attention.key_cache),
                                          .queries = q->out,
                                          .key_cache = attention.key_cache,
                                          .value_cache = attention.value_cache});
}

}  // namespace

Match FuseQkv(Rewriter& rewriter, const Op& anchor) {
  if (const auto* attention = std::get_if<ops::Attention>(&anchor))
    return FuseUnrotated(rewriter, *attention);
  const auto* write = std::get_if<ops::CacheWrite>(&anchor);
  const auto* values = write ? rewriter.Writer<ops::Product>(write->x) : nullptr;
  if (!values) return {};

  Branch q;
  Branch k;
  for (const ops::Product* sibling : rewriter.Readers<ops::Product>(values->input.x)) {
    if (Branch branch = Follow(rewriter, sibling); branch.rope) (branch.write ? k : q) = branch;
  }
  if (!q.product && !k.product) return {};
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
