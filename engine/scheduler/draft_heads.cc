#include "engine/scheduler/draft_heads.h"

#include <algorithm>
#include <functional>

#include "engine/base/errors.h"

namespace isofuse {
namespace {

// A text with more rare tokens among its last ones, as in another script, needs them guessed too.
constexpr size_t kRecentTokens = 32;
constexpr int kMostRareTokens = 4;

}  // namespace

HeadProposer::HeadProposer(const Plan& plan, Program& program, GuessCosts costs)
    : plan_(plan), heads_(plan.graph.heads.value()), program_(program), costs_(costs) {}

void HeadProposer::Propose(std::span<Inquiry> inquiries) {
  std::vector<Inquiry*> askers;
  for (Inquiry& inquiry : inquiries) {
    if (inquiry.footing) askers.push_back(&inquiry);
  }
  if (askers.empty()) return;
  // A sequence then has the same row in each of its steps, and finds its hidden state there.
  std::ranges::sort(askers, std::greater(), &Inquiry::count);
  absl::Status status = Catching([&] { return Guess(askers); });
  if (!status.ok()) status.Update(program_.Discard());
  for (Inquiry* inquiry : askers) {
    inquiry->failure.Update(status);
    std::vector<TokenId>& guesses = inquiry->guesses;
    const auto last = std::ranges::find_first_of(guesses, inquiry->end_tokens);
    if (last != guesses.end()) guesses.erase(last + 1, guesses.end());
  }
}

absl::Status HeadProposer::Guess(Askers askers) {
  RETURN_IF_ERROR(HandOverHiddenStates(askers));
  const EntryId entry = EntryFor(askers);
  const int guesses = askers.front()->count;
  for (int submitted = 0, collected = 0; collected < guesses;) {
    const bool may_queue = submitted < std::min(guesses, collected + Program::kMaxStepsInFlight);
    RETURN_IF_ERROR(may_queue ? program_.Submit(StepFor(askers, submitted++, entry))
                              : Collect(askers, collected++));
  }
  return absl::OkStatus();
}

// Only the host knows which of the last step's rows ended each sequence.
absl::Status HeadProposer::HandOverHiddenStates(Askers askers) {
  const auto output_of = [](const Inquiry* inquiry) { return inquiry->footing->output; };
  const auto [first, last] = std::ranges::minmax(askers, {}, output_of);
  const size_t row_bytes = sizeof(float) * plan_.graph.columns(heads_.hidden);
  std::vector<std::byte> range((output_of(last) - output_of(first) + 1) * row_bytes);
  RETURN_IF_ERROR(
      program_.Download(plan_.buffer(heads_.hidden).offset + output_of(first) * row_bytes, range));
  std::vector<std::byte> rows;
  for (const Inquiry* inquiry : askers) {
    const std::byte* row = &range[(output_of(inquiry) - output_of(first)) * row_bytes];
    rows.insert(rows.end(), row, row + row_bytes);
  }
  return program_.Upload(plan_.buffer(heads_.input).offset, rows);
}

EntryId HeadProposer::EntryFor(Askers askers) const {
  const auto is_rare = [&](TokenId token) { return token >= heads_.common_tokens; };
  for (const Inquiry* inquiry : askers) {
    const auto recent = inquiry->tokens.last(std::min(inquiry->tokens.size(), kRecentTokens));
    if (!inquiry->rehearsal && std::ranges::count_if(recent, is_rare) > kMostRareTokens)
      return heads_.entry;
  }
  return heads_.common_entry;
}

Step HeadProposer::StepFor(Askers askers, int guess, EntryId entry) const {
  Step step = {.entry = entry};
  for (int row = 0; row < std::ssize(askers) && askers[row]->count > guess; ++row) {
    const Inquiry& inquiry = *askers[row];
    const int computed = static_cast<int>(inquiry.tokens.size()) - 1;
    const int position = heads_.cache_tokens ? computed + guess : computed - 1;
    const TokenId token = guess == 0 ? inquiry.tokens.back() : ChosenFor(row);
    step.runs.push_back(TokenRun{position, {token}, inquiry.footing->pages});
    step.outputs.push_back(
        {.row = row, .sampling = inquiry.sampling, .ahead = computed + guess - position});
  }
  return step;
}

absl::Status HeadProposer::Collect(Askers askers, int guess) {
  ASSIGN_OR_RETURN(const StepResult result, program_.Wait());
  for (const int row : result.faulty_rows) {
    askers[row]->failure = absl::DataLossError("the draft heads computed a number out of range");
  }
  for (int row = 0; row < std::ssize(askers) && askers[row]->count > guess; ++row)
    askers[row]->guesses.push_back(result.choices[row].token);
  return absl::OkStatus();
}

}  // namespace isofuse
