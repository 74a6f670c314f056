#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tools/server/call.h"
#include "tools/server/completion_request.h"

namespace isofuse::tools::server {

// What one choice has gained: in a stream since its last step, and otherwise in all.
struct Step {
  size_t choice = 0;
  bool is_first = true;
  std::span<const ScoredToken> scored_prompt;  // After its first token, if that is asked for.
  std::span<const ScoredToken> tokens;
  std::string_view text;
  std::string_view content;
  std::string_view reasoning;
  const Completion* whole = nullptr;  // Once it has ended.
};

// Waits for the request's turn and generates its choices, in steps that they share with all others.
// `on_step` is called on one thread at a time. If it throws or a choice fails, all are cancelled.
void GenerateChoices(const CompletionRequest& request, const Model& model, Call& call,
                     const std::function<void(const Step&)>& on_step);

}  // namespace isofuse::tools::server
