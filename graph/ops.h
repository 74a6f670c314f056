// The ops, as plain structs with named operands.
//
// Families emit only plain ops; whatever is marked "fused" is filled in by graph/fusion. Every
// activation is an f32 matrix, usually with a row for each token (see Rows in graph.h).
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/ops/attention.h"
#include "graph/ops/product.h"
#include "graph/ops/recurrent.h"
#include "graph/ops/rows.h"

namespace isofuse {

using Op =
    std::variant<ops::Embed, ops::EmbedPositions, ops::SelectOutputs, ops::Add, ops::AddBias,
                 ops::Multiply, ops::Scale, ops::Activate, ops::SoftCap, ops::RmsNorm,
                 ops::LayerNorm, ops::Im2col, ops::Rope, ops::Sample, ops::Product, ops::Route,
                 ops::MixExperts, ops::CacheWrite, ops::AttentionScores, ops::Alibi, ops::AddMask,
                 ops::CausalMask, ops::Softmax, ops::AttentionValues, ops::Attention, ops::Columns,
                 ops::ExpertRows, ops::ShortConvolution, ops::DeltaRule>;

// The fields of all ops. Each back end asserts the number that it was written for, so that it
// cannot overlook a new one.
template <typename... Ops>
constexpr int FieldsOfAll(const std::variant<Ops...>* /*ops*/) {
  return ops::kFieldsOf<Ops..., ops::Norm, ops::Rotation, ops::Prologue, ops::Part,
                        ops::DeltaHeads>;
}
template <typename Ops = Op>
inline constexpr int kOpFields = FieldsOfAll(static_cast<const Ops*>(nullptr));

// What an op touches. An absent optional operand is left out.
struct Operands {
  std::vector<ValueId> inputs;
  std::vector<WeightId> weights;
  std::vector<ValueId> outputs;
};

Operands OperandsOf(const Op& op);

// Those that are not zero, such as "epsilon=1e-05", with every digit that matters.
std::vector<std::string> SettingsOf(const Op& op);

// Such as "add", or "norm+product+residual" for a fused op.
std::string NameOf(const Op& op);

}  // namespace isofuse
