// What the model makes of one window of a spectrogram.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/tasks/transcription/speech_program.h"
#include "graph/status.h"
#include "isofuse/speech.h"
#include "models/speech/speech_vocabulary.h"

namespace isofuse {

struct DecodedWindow {
  int language = 0;             // An index into SpeechVocabulary::languages.
  std::vector<TokenId> tokens;  // Without the prompt and the end token.
  float no_speech = 0;          // The probability that the model gives to there being none.
  float mean_logprob = 0;       // Of `tokens` and the end token.
  double encoder_seconds = 0;
  double decoder_seconds = 0;
};

// Detects the language unless it is given. `spectrogram` starts at the window.
absl::StatusOr<DecodedWindow> DecodeWindow(SpeechProgram& program, const SpeechVocabulary& words,
                                           std::span<const float> spectrogram,
                                           std::optional<int> language,
                                           const TranscribeOptions& options);

absl::Status CheckNotCancelled(const TranscribeOptions& options);

}  // namespace isofuse
