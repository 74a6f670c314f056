#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/contract/backend.h"
#include "graph/plan/plan.h"
#include "graph/status.h"

namespace isofuse {

// The graph of models/families/whisper.h on a device, for one window and one sequence at a time.
class SpeechProgram {
 public:
  SpeechProgram(const Plan& plan, std::unique_ptr<Program> program);

  // The size of a window.
  int frames() const { return plan_.graph.rows(plan_.graph.inputs[0]).fixed; }
  int bins() const { return plan_.graph.columns(plan_.graph.inputs[0]); }

  // Runs the encoder on the first window of `spectrogram`, which zeros fill up, and empties the
  // decoder's sequence.
  absl::Status Encode(std::span<const float> spectrogram);
  absl::StatusOr<std::vector<float>> ReadStates();

  // Appends a token, for which there is room. Gives the logits after it, until the next call.
  absl::StatusOr<std::span<float>> Decode(TokenId token);
  int room() const { return plan_.graph.context - step_.runs[0].first_position; }

 private:
  absl::Status Run(const Step& step);
  absl::Status Read(ValueId value, std::span<float> numbers);

  const Plan& plan_;
  std::unique_ptr<Program> program_;
  Step step_;  // The decoder's next.
  std::vector<float> logits_;
};

}  // namespace isofuse
