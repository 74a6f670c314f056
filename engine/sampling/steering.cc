#include "engine/sampling/steering.h"

#include <limits>

namespace isofuse {

void Steering::Adjust(std::span<const TokenId> guesses, std::span<Adjustment> adjustments) {
  std::optional<ReasoningBudget> supposed_budget;
  if (!guesses.empty()) supposed_budget = budget;
  const std::optional<ReasoningBudget>& spent = guesses.empty() ? budget : supposed_budget;
  schema::Constraint::State state = constraint ? constraint->state() : 0;
  size_t supposed = 0;
  for (Adjustment& adjustment : adjustments) {
    if (penalties) penalties->Edit(adjustment.edits);
    if (constraint) adjustment.allowed = constraint->Allowed(state);
    if (spent) spent->Narrow(adjustment);
    // A guess that is ruled out will prove wrong, and the rows after it go unread.
    if (supposed == guesses.size() || !adjustment.Allows(guesses[supposed])) break;
    const TokenId guess = guesses[supposed++];
    if (penalties) penalties->Push(guess);
    if (constraint) state = constraint->After(state, guess);
    if (supposed_budget) supposed_budget->Advance(guess);
  }
  for (; penalties && supposed > 0; --supposed) penalties->Pop();
}

Progress Steering::Advance(const Choice& choice) {
  if (penalties) penalties->Push(choice.token);
  if (!constraint) return Progress::kOpen;
  if (choice.logprob == -std::numeric_limits<float>::infinity()) return Progress::kStuck;
  if (budget) budget->Advance(choice.token);
  return constraint->Advance(choice.token) ? Progress::kComplete : Progress::kOpen;
}

bool Steering::Skip(TokenId token) {
  if (!constraint) return true;
  if (!schema::Allows(constraint->Allowed(), token)) return false;
  constraint->Advance(token);
  if (budget) budget->Advance(token);
  return true;
}

}  // namespace isofuse
