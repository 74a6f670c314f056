#pragma once

#include <optional>
#include <span>

#include "backends/contract/adjustment.h"
#include "engine/sampling/chooser.h"
#include "engine/sampling/penalties.h"
#include "engine/sampling/reasoning_budget.h"
#include "engine/sampling/schema/constraint.h"

namespace isofuse {

// Follows a reply, and tells the device how to adjust its logits.
struct Steering {
  // Fills in empty adjustments: one for the next token, and one for that after each of `guesses`.
  void Adjust(std::span<const TokenId> guesses, std::span<Adjustment> adjustments);

  // Moves past the next token.
  Progress Advance(const Choice& choice);

  // Moves past a token that an earlier reply chose. False if the constraint does not allow it.
  bool Skip(TokenId token);

  std::optional<Penalties> penalties;
  std::optional<schema::Constraint> constraint;
  std::optional<ReasoningBudget> budget;  // Only with a constraint.
};

}  // namespace isofuse
