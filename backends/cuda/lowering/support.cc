#include "backends/cuda/lowering/support.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/weights/packed_matrix.h"

namespace isofuse::cuda {
namespace {

template <typename... Words>
absl::Status Refuse(const Words&... words) {
  return absl::UnimplementedError(absl::StrCat("the cuda back end cannot run ", words...));
}

class SupportCheck {
 public:
  explicit SupportCheck(const Graph& graph) : graph_(graph) {}

  absl::Status operator()(const ops::Embed& op) const { return Matrix(op.table); }
  absl::Status operator()(const ops::Product& op) const { return Matrix(op.projection.weight); }
  absl::Status operator()(const ops::GatedProduct& op) const {
    RETURN_IF_ERROR(Matrix(op.gate.weight));
    return Matrix(op.up.weight);
  }
  absl::Status operator()(const ops::QkvProduct& op) const {
    for (const ops::Projection& part : {op.q, op.k, op.v}) RETURN_IF_ERROR(Matrix(part.weight));
    return Heads(op.key_cache);
  }
  absl::Status operator()(const ops::CacheWrite& op) const { return Heads(op.cache); }
  absl::Status operator()(const ops::Route& op) const {
    const int experts = graph_.columns(op.logits);
    return experts <= kMaxExperts ? absl::OkStatus()
                                  : Refuse("more than ", kMaxExperts, " experts");
  }
  absl::Status operator()(const ops::ExpertProduct& op) const { return Matrix(op.weights[0]); }
  absl::Status operator()(const ops::GatedExperts& op) const {
    if (graph_[op.gates[0]].format != graph_[op.ups[0]].format)
      return Refuse("gated experts of two formats as one op");
    return Matrix(op.gates[0]);
  }
  absl::Status operator()(const ops::Attention& op) const {
    const int group = graph_.columns(op.queries) / graph_.columns(op.key_cache);
    if (group > kMaxQueryGroup)
      return Refuse("fused attention with ", group, " query heads to a cache head");
    const Shape& cache = graph_[op.key_cache].shape;
    if (cache.cache_format != Format::kF16 && (cache.rows.fixed > 0 || op.mask || op.slopes))
      return Refuse("fused attention over a quantised cache with fixed rows, a mask or ALiBi");
    return Heads(op.key_cache);
  }
  absl::Status operator()(const auto& /*op*/) const { return absl::OkStatus(); }

 private:
  absl::Status Matrix(WeightId id) const {
    const Weight& weight = graph_[id];
    if (SlabOf(weight.format).bytes > 0) return absl::OkStatus();
    return Refuse(std::string(Info(weight.format).name), " matrices, such as ", weight.name);
  }

  absl::Status Heads(ValueId cache) const {
    const int size = graph_[cache].shape.head_size;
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
