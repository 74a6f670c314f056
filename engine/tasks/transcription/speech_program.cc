#include "engine/tasks/transcription/speech_program.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace isofuse {

SpeechProgram::SpeechProgram(const Plan& plan, std::unique_ptr<Program> program)
    : plan_(plan),
      program_(std::move(program)),
      step_{.runs = {{.tokens = {0}, .pages = std::vector<PageId>(plan.limits.pages)}},
            .outputs = {{.row = 0}}},
      logits_(plan.graph.columns(plan.graph.outputs[0])) {
  std::iota(step_.runs[0].pages.begin(), step_.runs[0].pages.end(), 0);
}

absl::Status SpeechProgram::Encode(std::span<const float> spectrogram) {
  std::vector<float> window(static_cast<size_t>(frames()) * bins());
  std::copy_n(spectrogram.begin(), std::min(spectrogram.size(), window.size()), window.begin());
  RETURN_IF_ERROR(program_->Upload(plan_.buffer(plan_.graph.inputs[0]).offset,
                                   std::as_bytes(std::span(window))));
  step_.runs[0].first_position = 0;
  return Run({.fixed_rows = true});
}

absl::StatusOr<std::vector<float>> SpeechProgram::ReadStates() {
  const ValueId value = plan_.graph.outputs[1];
  std::vector<float> states(plan_.buffer(value).bytes / sizeof(float));
  RETURN_IF_ERROR(Read(value, states));
  return states;
}

absl::StatusOr<std::span<float>> SpeechProgram::Decode(TokenId token) {
  step_.runs[0].tokens[0] = token;
  RETURN_IF_ERROR(Run(step_));
  ++step_.runs[0].first_position;
  RETURN_IF_ERROR(Read(plan_.graph.outputs[0], logits_));
  return std::span(logits_);
}

absl::Status SpeechProgram::Run(const Step& step) {
  RETURN_IF_ERROR(program_->Submit(step));
  return program_->Wait().status();
}

absl::Status SpeechProgram::Read(ValueId value, std::span<float> numbers) {
  return program_->Download(plan_.buffer(value).offset, std::as_writable_bytes(numbers));
}

}  // namespace isofuse
