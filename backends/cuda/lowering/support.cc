#include "backends/cuda/lowering/support.h"

#include <algorithm>
#include <optional>
#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/kernels/recurrent.h"

namespace isofuse::cuda {
namespace {

template <typename... Words>
absl::Status Refuse(const Words&... words) {
  return absl::UnimplementedError(absl::StrCat("the cuda back end cannot run ", words...));
}

static_assert(kOpFields<> == 123, "honour the new field in lowering, or refuse it here");

// Whether the kernels have these stages in this order.
bool HasEpilogue(const ops::Product& op) {
  using ops::stage::Activate, ops::stage::Bias, ops::stage::Cache, ops::stage::Gate,
      ops::stage::HeadNorm, ops::stage::Mix, ops::stage::Residual, ops::stage::Rotate,
      ops::stage::Squares;
  const ops::Part& first = op.parts.front();
  if (op.gated()) {
    const ops::Part& up = op.parts[1];
    return first.Find<Activate>() && first.Follows<Bias, Activate>() &&
           (op.experts ? up.Follows<Bias, Activate, Gate>() : up.Follows<Bias, Gate>());
  }
  if (op.experts || first.Find<Mix>()) {
    return op.parts.size() == 1 && !op.input.outputs_only &&
           (first.Follows<Bias>() || first.Find<Mix>()) &&
           first.Follows<Bias, Mix, Residual, Squares>();
  }
  const auto follows = [&](const ops::Part& part) {
    return part.Follows<Bias, Activate, Residual, Squares>() ||
           (!op.input.outputs_only && part.Follows<Bias, HeadNorm, Rotate, Cache>());
  };
  const auto normed = [](const ops::Part& part) { return part.Find<HeadNorm>() != nullptr; };
  return op.parts.size() <= ProductParams::kMaxParts &&
         std::ranges::count_if(op.parts, normed) <= HeadNormParams::kMaxParts &&
         std::ranges::all_of(op.parts, follows);
}

class SupportCheck {
 public:
  explicit SupportCheck(const Graph& graph) : graph_(graph) {}

  absl::Status operator()(const ops::Product& op) const {
    if (!HasEpilogue(op)) return Refuse(NameOf(op), " as one op");
    std::optional<CacheLayout> cache;
    for (const ops::Part& part : op.parts) {
      const auto* cached = part.Find<ops::stage::Cache>();
      if (!cached) continue;
      const CacheLayout own = graph_.cache(cached->cache);
      if (cache && (cache->window != own.window || cache->lasting != own.lasting))
        return Refuse("one product into the caches of two groups");
      cache = own;
    }
    if (op.gated() &&
        graph_[op.parts[0].weights[0]].format != graph_[op.parts[1].weights[0]].format)
      return Refuse("a gate of two formats as one op");
    return op.has_heads() ? Heads(graph_.head_size(op)) : absl::OkStatus();
  }
  absl::Status operator()(const ops::CacheWrite& op) const {
    return Heads(graph_.cache(op.cache).head_size);
  }
  absl::Status operator()(const ops::Route& op) const {
    const int experts = graph_.columns(op.logits);
    return experts <= kMaxExperts ? absl::OkStatus()
                                  : Refuse("more than ", kMaxExperts, " experts");
  }
  absl::Status operator()(const ops::Attention& op) const {
    const int group = graph_.columns(op.queries) / graph_.columns(op.key_cache);
    if (group > kMaxQueryGroup)
      return Refuse("fused attention with ", group, " query heads to a cache head");
    const Shape& cache = graph_[op.key_cache].shape;
    const bool general = cache.rows.fixed > 0 || op.mask || op.slopes || graph_.bidirectional;
    if (general &&
        (cache.cache.format != Format::kF16 || cache.cache.head_size > kMaxGeneralHead)) {
      return Refuse(
          "fused attention with fixed rows, a mask or ALiBi over a quantised cache or heads above ",
          kMaxGeneralHead);
    }
    return Heads(cache.cache.head_size);
  }
  absl::Status operator()(const ops::DeltaRule& op) const {
    const int size = op.heads.head_size;
    return size == DeltaParams::kHeadSize ? absl::OkStatus() : Refuse("recurrent heads of ", size);
  }
  absl::Status operator()(const auto& /*op*/) const { return absl::OkStatus(); }

 private:
  static absl::Status Heads(int size) {
    return WithHeadSize(size, [](auto /*size*/) {}) ? absl::OkStatus()
                                                    : Refuse("attention heads of ", size);
  }

  const Graph& graph_;
};

}  // namespace

absl::Status CheckSupport(const Graph& graph, const Op& op) {
  return std::visit(SupportCheck(graph), op);
}

}  // namespace isofuse::cuda
