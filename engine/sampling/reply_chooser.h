#pragma once

#include <optional>

#include "engine/sampling/chooser.h"
#include "engine/sampling/logits.h"
#include "engine/sampling/reasoning_budget.h"
#include "engine/sampling/schema/constraint.h"

namespace isofuse {

// Samples after a reply's penalties, within its constraint.
struct ReplyChooser final : TokenChooser {
  Pick Choose(std::span<float> logits, const Sampling& sampling, int position) override;

  // Moves past a token that an earlier reply chose. False if the constraint does not allow it.
  bool Skip(TokenId token);

  std::optional<LogitAdjuster> adjuster;
  std::optional<schema::Constraint> constraint;
  std::optional<ReasoningBudget> budget;  // Only with a constraint.
};

}  // namespace isofuse
