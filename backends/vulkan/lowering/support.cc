// What the shaders cannot do. An op without a Lower function does not compile.
#include "backends/vulkan/lowering/support.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/vulkan/lowering/lowering.h"

namespace isofuse::vulkan {
namespace {

static_assert(kOpFields<> == 123, "honour the new field in lowering, or refuse it here");

constexpr int kMaxFusedHead = 512;
constexpr int kMaxQuantisedHead = 512;  // Four of them pass through shared memory.
constexpr int kFusedHeadGrain = 32;
// A tile of f16 this deep is as much as can be staged at once.
constexpr int kMaxDepth = Memory::kMaxClaim / kTileRows / sizeof(uint16_t) - kUnit;

absl::Status Refusal(const auto&... words) {
  return absl::UnimplementedError(absl::StrCat("the Vulkan back end ", words...));
}

absl::Status CheckFields(const Graph& /*graph*/, const auto& /*op*/) { return absl::OkStatus(); }

absl::Status CheckCache(const Shape& cache) {
  if (cache.cache.format == Format::kF16 || cache.cache.head_size <= kMaxQuantisedHead) {
    return absl::OkStatus();
  }
  return Refusal("quantises cached heads of up to ", kMaxQuantisedHead, ", not ",
                 cache.cache.head_size);
}

absl::Status CheckFields(const Graph& graph, const ops::Route& op) {
  if (graph.columns(op.logits) <= kMaxExperts) return absl::OkStatus();
  return Refusal("routes among up to ", kMaxExperts, " experts, not ", graph.columns(op.logits));
}

absl::Status CheckFields(const Graph& graph, const ops::CacheWrite& op) {
  return CheckCache(graph[op.cache].shape);
}

using ops::stage::Activate, ops::stage::Bias, ops::stage::Cache, ops::stage::Gate,
    ops::stage::HeadNorm, ops::stage::Mix, ops::stage::Residual, ops::stage::Rotate,
    ops::stage::Squares;

// Queries, keys and values come first and in that order. The first two turn alike, and both caches
// are of one group.
bool SuitsHeadsShader(const Graph& graph, const ops::Product& op, const HeadParts& heads) {
  const ops::Part* next = op.parts.data();
  for (const ops::Part* part : {heads.queries, heads.keys, heads.values}) {
    if (part && (part != next++ || !part->Follows<Bias, HeadNorm, Rotate, Cache>())) return false;
  }
  const auto turns = [](const ops::Part& part) {
    const auto* rotate = part.Find<Rotate>();
    return rotate ? std::optional(std::pair(rotate->rotation.table, rotate->rotation.pairing))
                  : std::nullopt;
  };
  const auto group = [&](const ops::Part& part) {
    const CacheLayout& cache = graph.cache(part.Find<Cache>()->cache);
    return std::pair(cache.window, cache.lasting);
  };
  return !op.input.outputs_only && !(heads.values && turns(*heads.values)) &&
         !(heads.queries && heads.keys && turns(*heads.queries) != turns(*heads.keys)) &&
         !(heads.keys && heads.values && group(*heads.keys) != group(*heads.values));
}

// Whether the shaders have these stages in this order.
bool HasEpilogue(const Graph& graph, const ops::Product& op) {
  const ops::Part& first = op.parts.front();
  if (op.gated()) {
    const ops::Part& up = op.parts[1];
    return graph[first.weights[0]].format == graph[up.weights[0]].format &&
           first.Find<Activate>() && first.Follows<Bias, Activate>() &&
           up.Follows<Bias, Activate, Gate>();
  }
  if (op.experts) {
    return op.parts.size() == 1 && (first.Follows<Bias>() || first.Find<Mix>()) &&
           first.Follows<Bias, Mix, Residual, Squares>();
  }
  const HeadParts heads(graph, op);
  const auto follows = [&](const ops::Part& part) {
    return heads.Has(part) || part.Follows<Bias, Activate, Residual, Squares>();
  };
  return std::ranges::all_of(op.parts, follows) &&
         (!op.has_heads() || SuitsHeadsShader(graph, op, heads));
}

absl::Status CheckFields(const Graph& graph, const ops::Product& op) {
  if (!HasEpilogue(graph, op)) return Refusal("cannot run ", NameOf(op), " as one op");
  for (const ops::Part& part : op.parts) {
    const int depth = graph[part.weights[0]].columns;
    if (op.experts && depth > kMaxLoneDepth)
      return Refusal("takes experts with up to ", kMaxLoneDepth, " columns, not ", depth);
    if (const auto* cached = part.Find<Cache>())
      RETURN_IF_ERROR(CheckCache(graph[cached->cache].shape));
  }
  return absl::OkStatus();
}

bool WritesSquares(const auto& op) {
  if constexpr (requires { op.squares; }) return op.squares.has_value();
  if constexpr (requires { op.parts; }) {
    return std::ranges::any_of(op.parts, &ops::Part::Find<Squares>);
  }
  return false;
}

absl::Status CheckFields(const Graph& /*graph*/, const ops::DeltaRule& op) {
  if (op.heads.head_size == kDeltaHeadSize) return absl::OkStatus();
  return Refusal("takes recurrent heads of ", kDeltaHeadSize, ", not ", op.heads.head_size);
}

absl::Status CheckAttention(const Graph& graph, const ops::Attention& op, bool portable) {
  const int size = graph.cache(op.key_cache).head_size;
  if (size > kMaxFusedHead)
    return Refusal("fuses attention for heads of up to ", kMaxFusedHead, ", not ", size);
  if (portable) return absl::OkStatus();
  if (op.slopes && op.sinks) return Refusal("fuses attention with ALiBi or sinks, but not both");
  if (size % kFusedHeadGrain == 0) return absl::OkStatus();
  return Refusal("fuses attention for heads that are a multiple of ", kFusedHeadGrain, ", not ",
                 size);
}

}  // namespace

absl::Status CheckSupport(const Graph& graph, const Op& op, const Settings& settings) {
  for (const WeightId id : OperandsOf(op).weights) {
    const Weight& weight = graph[id];
    const int most =
        !settings.matrices && weight.format == Format::kF32 ? kMaxDepth / 2 : kMaxDepth;
    if (weight.columns > most) {
      return Refusal("takes rows of up to ", most, " weights; ", weight.name, " has ",
                     weight.columns);
    }
  }
  if (const auto* attention = std::get_if<ops::Attention>(&op))
    return CheckAttention(graph, *attention, !settings.matrices);
  const auto check = [&](const auto& typed) {
    if (WritesSquares(typed) && settings.matrices && !settings.add_rms_norm)
      return Refusal("has add_rms_norm=off here");
    return CheckFields(graph, typed);
  };
  return std::visit(check, op);
}

}  // namespace isofuse::vulkan
