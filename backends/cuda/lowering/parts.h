// What the stages of a product's part come to.
#pragma once

#include <optional>

#include "backends/cuda/kernels/activation.h"
#include "backends/cuda/weights/weights.h"

namespace isofuse::cuda {

// The weights of one expert, which without experts is the only one.
inline MatrixRecipe::Side SideOf(const ops::Part& part, size_t expert = 0) {
  const auto* bias = part.Find<ops::stage::Bias>();
  return {part.weights[expert], bias ? std::optional(bias->bias) : std::nullopt};
}

inline Activation ActivationOf(const ops::Part& part) {
  const auto* activate = part.Find<ops::stage::Activate>();
  return activate ? Activation::Of(activate->activation) : Activation{};
}

template <typename Kind>
std::optional<ValueId> ValueIn(const ops::Part& part, ValueId Kind::*field) {
  const Kind* found = part.Find<Kind>();
  return found ? std::optional(found->*field) : std::nullopt;
}

}  // namespace isofuse::cuda
