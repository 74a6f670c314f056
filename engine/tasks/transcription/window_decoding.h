// What the model makes of one window of a spectrogram.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/tasks/transcription/speech_model_impl.h"
#include "graph/status.h"

namespace isofuse {

struct DecodedWindow {
  int language = 0;             // An index into SpeechVocabulary::languages.
  std::vector<TokenId> tokens;  // Without the prompt and the end token.
  float no_speech = 0;          // The probability that the model gives to there being none.
  float mean_logprob = 0;       // Of `tokens` and the end token.
  double encoder_seconds = 0;   // Until the first logits.
  double decoder_seconds = 0;
};

// A window is encoded once, however often it is decoded, unless it is evicted in between.
class WindowDecoder {
 public:
  // `spectrogram` starts at the window, which zeros fill up.
  WindowDecoder(SpeechModel::Impl& model, std::span<const float> spectrogram,
                const TranscribeOptions& options);
  WindowDecoder(const WindowDecoder&) = delete;
  WindowDecoder& operator=(const WindowDecoder&) = delete;
  ~WindowDecoder() { model_.scheduler->Close(state_); }

  // Detects the language unless it is given.
  absl::StatusOr<DecodedWindow> Decode(std::optional<int> language, const Sampling& sampling);

 private:
  SpeechModel::Impl& model_;
  const TranscribeOptions& options_;
  std::shared_ptr<const Encoding> encoding_;
  SequenceState& state_;
};

}  // namespace isofuse
