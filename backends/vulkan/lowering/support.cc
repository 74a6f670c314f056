// What the shaders cannot do. An op without a Lower function and a format without a Layout are
// refused by themselves; a new field of an old op needs a line here until a shader honours it.
#include "backends/vulkan/lowering/support.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/vulkan/lowering/lowering.h"

namespace isofuse::vulkan {
namespace {

constexpr int kMaxFusedHead = 256;
constexpr int kMaxQuantisedHead = 512;  // Four of them pass through shared memory.
constexpr int kFusedHeadGrain = 32;
// A tile of f16 this deep is as much as can be staged at once.
constexpr int kMaxDepth = Memory::kMaxClaim / kTileRows / sizeof(uint16_t) - kUnit;

absl::Status Refusal(const auto&... words) {
  return absl::UnimplementedError(absl::StrCat("the Vulkan back end ", words...));
}

absl::Status CheckFields(const Graph& /*graph*/, const auto& /*op*/) { return absl::OkStatus(); }

absl::Status CheckCache(const Shape& cache) {
  if (cache.cache_format == Format::kF16 || cache.head_size <= kMaxQuantisedHead) {
    return absl::OkStatus();
  }
  return Refusal("quantises cached heads of up to ", kMaxQuantisedHead, ", not ", cache.head_size);
}

absl::Status CheckFields(const Graph& graph, const ops::Route& op) {
  if (graph.columns(op.logits) <= kMaxExperts) return absl::OkStatus();
  return Refusal("routes among up to ", kMaxExperts, " experts, not ", graph.columns(op.logits));
}

absl::Status CheckExpert(const Weight& weight) {
  if (weight.columns <= kMaxLoneDepth) return absl::OkStatus();
  return Refusal("takes experts with up to ", kMaxLoneDepth, " columns, not ", weight.columns);
}

absl::Status CheckFields(const Graph& graph, const ops::ExpertProduct& op) {
  return CheckExpert(graph[op.weights[0]]);
}

absl::Status CheckFields(const Graph& graph, const ops::GatedExperts& op) {
  return CheckExpert(graph[op.gates[0]]);
}

absl::Status CheckFields(const Graph& graph, const ops::CacheWrite& op) {
  return CheckCache(graph[op.cache].shape);
}

absl::Status CheckFields(const Graph& graph, const ops::QkvProduct& op) {
  RETURN_IF_ERROR(CheckCache(graph[op.key_cache].shape));
  RETURN_IF_ERROR(CheckCache(graph[op.value_cache].shape));
  if (graph[op.key_cache].shape.head_size == graph[op.value_cache].shape.head_size) {
    return absl::OkStatus();
  }
  return Refusal("fuses only keys and values with heads of one size");
}

absl::Status CheckFields(const Graph& graph, const ops::Attention& op) {
  const int size = graph[op.key_cache].shape.head_size;
  if (size % kFusedHeadGrain == 0 && size <= kMaxFusedHead) return absl::OkStatus();
  return Refusal("fuses attention for heads that are a multiple of ", kFusedHeadGrain, " up to ",
                 kMaxFusedHead, ", not ", size);
}

}  // namespace

absl::Status CheckSupport(const Graph& graph, const Op& op, const Settings& settings) {
  for (const WeightId id : OperandsOf(op).weights) {
    const Weight& weight = graph[id];
    if (!LayoutOf(weight.format)) {
      return Refusal("cannot read ", weight.name, ", which is in the format ",
                     std::string(Info(weight.format).name));
    }
    if (weight.columns > kMaxDepth) {
      return Refusal("takes rows of up to ", kMaxDepth, " weights; ", weight.name, " has ",
                     weight.columns);
    }
  }
  const auto check = [&](const auto& typed) {
    if constexpr (requires { typed.squares; }) {
      if (typed.squares && !settings.add_rms_norm) return Refusal("has add_rms_norm=off here");
    }
    return CheckFields(graph, typed);
  };
  return std::visit(check, op);
}

}  // namespace isofuse::vulkan
