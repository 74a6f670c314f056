#pragma once

#include <optional>

#include "engine/sampling/chooser.h"
#include "engine/sampling/logits.h"
#include "engine/sampling/schema/constraint.h"

namespace isofuse {

// Samples after a reply's penalties, within its constraint.
struct ReplyChooser final : TokenChooser {
  Pick Choose(std::span<float> logits, const Sampling& sampling, int position) override;

  std::optional<LogitAdjuster> adjuster;
  std::optional<schema::Constraint> constraint;
};

}  // namespace isofuse
