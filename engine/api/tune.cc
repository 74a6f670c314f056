#include <algorithm>
#include <vector>

#include "engine/api/model_impl.h"
#include "engine/base/errors.h"

namespace isofuse {
namespace {

constexpr int kTunedPrompt = 512;

// A prompt, and the token after it.
absl::StatusOr<std::vector<TuningTrial>> TuneOnPrompt(const ModelInfo& info, Program& program,
                                                      Batcher& batcher) {
  const int length = std::min({kTunedPrompt, info.prefill_chunk, info.context - 1});
  SequenceState state(batcher.store(), PrivateScope());
  const auto reserve = [&](int end) {
    if (length > 0 && batcher.MakeRoom([&] { return state.Reserve(end); })) return absl::OkStatus();
    return Invalid("the context or the cache is too small to tune with");
  };
  RETURN_IF_ERROR(reserve(length));
  std::vector<TokenId> prompt(length);
  for (int i = 0; i < length; ++i) prompt[i] = i % info.vocabulary_size;
  std::vector<Step> steps = {{{state.Extend(prompt)}, {{.row = length - 1}}}};
  RETURN_IF_ERROR(reserve(length + 1));
  steps.push_back({{state.Extend({0})}, {{.row = 0}}});
  ASSIGN_OR_RETURN(const std::vector<Trial> timed, program.Tune(steps));
  std::vector<TuningTrial> trials;
  for (const auto& [settings, seconds, kept] : timed) {
    trials.push_back({settings, length / seconds[0], 1 / seconds[1], kept});
  }
  return trials;
}

}  // namespace

Result<std::vector<TuningTrial>> Model::Tune() const {
  return Attempt([&] {
    absl::StatusOr<std::vector<TuningTrial>> trials;
    const absl::Status healthy =
        impl_->scheduler->WithDevice([&](Program& program, Batcher& batcher) {
          trials = TuneOnPrompt(info(), program, batcher);
          return absl::OkStatus();
        });
    if (!healthy.ok()) trials = healthy;
    return trials;
  });
}

}  // namespace isofuse
