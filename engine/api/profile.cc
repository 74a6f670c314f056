// Measurements that have the device to themselves.
#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "engine/api/model_impl.h"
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

absl::Status FillTo(int depth, SequenceState& state, Program& program, const Limits& limits) {
  while (state.length() < depth) {
    std::vector<TokenId> tokens(std::min(depth - state.length(), limits.tokens));
    RETURN_IF_ERROR(program.Submit({.runs = {state.Extend(std::move(tokens))}}));
    RETURN_IF_ERROR(program.Wait().status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<KernelProfile>> ProfileStep(const ProfileOptions& options,
                                                       const ModelInfo& info, const Plan& plan,
                                                       Program& program, Batcher& batcher) {
  std::deque<SequenceState> states;
  Step step;
  for (int sequence = 0; sequence < options.sequences; ++sequence) {
    SequenceState& state = states.emplace_back(batcher.pool());
    if (!batcher.Commandeer(state, options.depth + options.tokens)) {
      return Invalid("cannot profile ", options.sequences, " sequences of ",
                     options.depth + options.tokens, " tokens: the cache holds ",
                     info.cache_tokens);
    }
    RETURN_IF_ERROR(FillTo(options.depth, state, program, plan.limits));
    step.runs.push_back(state.Extend(std::vector<TokenId>(options.tokens)));
    step.outputs.push_back({.row = step.rows() - 1});
  }
  return program.Profile(step);
}

}  // namespace

Result<std::vector<KernelTiming>> Model::Profile(const ProfileOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<std::vector<KernelTiming>> {
    const Plan& plan = impl_->blueprint.plan;
    RETURN_IF_ERROR(CheckFits(options, plan));
    std::vector<KernelTiming> timings;
    RETURN_IF_ERROR(impl_->scheduler->WithDevice([&](Program& program,
                                                     Batcher& batcher) -> absl::Status {
      ASSIGN_OR_RETURN(const auto kernels, ProfileStep(options, info(), plan, program, batcher));
      timings = ToTimings(kernels);
      return absl::OkStatus();
    }));
    return timings;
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
