// Measurements that have the device to themselves.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "engine/api/model_impl.h"
#include "engine/api/session_impl.h"
#include "engine/base/errors.h"
#include "engine/load/reports.h"

namespace isofuse {
namespace {

absl::Status CheckFits(const ProfileOptions& options, const Plan& plan) {
  const auto [sequences, tokens, depth] = options;
  if (sequences < 1 || tokens < 1 || depth < 0) {
    return Invalid("a profile takes at least one sequence and one token, at a depth of 0 or more");
  }
  if (sequences > plan.limits.outputs || int64_t{sequences} * tokens > plan.limits.tokens) {
    return Invalid("cannot profile ", sequences, " sequences of ", tokens,
                   " tokens: a step holds at most ", plan.limits.outputs, " sequences and ",
                   plan.limits.tokens, " tokens");
  }
  if (depth > plan.graph.context - tokens) {
    return Invalid("cannot profile ", tokens, " tokens at depth ", depth, ": the context is ",
                   plan.graph.context);
  }
  return absl::OkStatus();
}

// Each sequence has others, as they would choose the same experts if not.
std::vector<TokenId> AnyTokens(int count, int vocabulary, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % vocabulary);
  return tokens;
}

absl::StatusOr<std::vector<KernelProfile>> ProfileStep(const ProfileOptions& options,
                                                       const ModelInfo& info, Program& program,
                                                       Batcher& batcher) {
  const int length = options.depth + options.tokens;
  std::deque<SequenceState> states;
  Step step;
  for (int sequence = 0; sequence < options.sequences; ++sequence) {
    SequenceState& state = states.emplace_back(batcher.store(), PrivateScope());
    const std::vector<TokenId> tokens = AnyTokens(length, info.vocabulary_size, sequence);
    const auto run_to = [&](int end) -> absl::StatusOr<TokenRun> {
      if (!batcher.MakeRoom([&] { return state.Reserve(end); })) {
        return Invalid("cannot profile ", options.sequences, " sequences of ", length,
                       " tokens: the cache holds ", info.cache_tokens);
      }
      return state.Extend({tokens.begin() + state.length(), tokens.begin() + end});
    };
    while (state.length() < options.depth) {
      ASSIGN_OR_RETURN(const TokenRun run,
                       run_to(std::min(state.length() + info.prefill_chunk, options.depth)));
      RETURN_IF_ERROR(program.Submit({.runs = {run}}));
      RETURN_IF_ERROR(program.Wait().status());
      state.Share(std::span(tokens).first(state.length()));
    }
    ASSIGN_OR_RETURN(TokenRun run, run_to(length));
    step.runs.push_back(std::move(run));
    step.outputs.push_back({.row = step.rows() - 1});
  }
  return program.Profile(step);
}

absl::Status CheckFits(const RoundOptions& options, const Blueprint& model) {
  if (!model.has_draft()) return absl::UnimplementedError("the model has no draft to time");
  const auto [guesses, tokens, depth] = options;
  if (guesses < 0 || tokens < 1 || depth < 0 || depth >= model.info.context - tokens) {
    return Invalid("cannot time ", guesses, " guesses over ", tokens, " tokens at depth ", depth,
                   ": the context is ", model.info.context);
  }
  return absl::OkStatus();
}

// From the end of the step before to the end of each that checked all the guesses.
absl::StatusOr<std::vector<double>> TimeRounds(const RoundOptions& options,
                                               Session::Impl& session) {
  using Clock = std::chrono::steady_clock;
  session.tokens = AnyTokens(options.depth + 1, session.model->info().vocabulary_size, 0);
  OpenJob job(session, {.tokens = session.tokens,
                        .first = options.depth,
                        .end = options.depth + options.tokens,
                        .speculate = options.guesses,
                        .rehearsal = true});
  std::vector<double> rounds;
  Clock::time_point last;
  for (int i = 0; i < options.tokens; ++i) {
    ASSIGN_OR_RETURN(const Prediction prediction, job.Next());
    RETURN_IF_ERROR(prediction.proposer_failure);
    const Clock::time_point before = std::exchange(last, Clock::now());
    if (i > 0 && prediction.speculation.drafted == options.guesses)
      rounds.push_back(std::chrono::duration<double>(last - before).count());
  }
  return rounds;
}

}  // namespace

Result<std::vector<KernelTiming>> Model::Profile(const ProfileOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<std::vector<KernelTiming>> {
    const Plan& plan = impl_->blueprint.plan;
    RETURN_IF_ERROR(CheckFits(options, plan));
    std::vector<KernelTiming> timings;
    RETURN_IF_ERROR(
        impl_->scheduler->WithDevice([&](Program& program, Batcher& batcher) -> absl::Status {
          ASSIGN_OR_RETURN(const auto kernels, ProfileStep(options, info(), program, batcher));
          timings = ToTimings(kernels);
          return absl::OkStatus();
        }));
    return timings;
  });
}

Result<double> Model::TimeRound(const RoundOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<double> {
    RETURN_IF_ERROR(CheckFits(options, impl_->blueprint));
    const auto session = std::make_shared<Session::Impl>(impl_, PrivateScope());
    ASSIGN_OR_RETURN(std::vector<double> rounds, TimeRounds(options, *session));
    if (rounds.empty()) {
      return absl::UnimplementedError(
          absl::StrCat("no step had room for ", options.guesses, " guesses"));
    }
    std::ranges::sort(rounds);
    return rounds[rounds.size() / 2];
  });
}

Result<double> Model::MeasureBandwidth() const {
  return Attempt([&]() -> absl::StatusOr<double> {
    absl::StatusOr<double> bandwidth;
    RETURN_IF_ERROR(impl_->scheduler->WithDevice([&](Program& /*program*/, Batcher& /*batcher*/) {
      bandwidth = impl_->blueprint.backend->MeasureBandwidth();
      return absl::OkStatus();
    }));
    return bandwidth;
  });
}

}  // namespace isofuse
