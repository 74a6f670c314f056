#pragma once

#include <string>
#include <vector>

#include "graph/status.h"
#include "models/files/settings.h"
#include "models/text/tokenizer.h"

namespace isofuse {

// What Whisper's token ids mean. Text comes first, then the markers in this order, then timestamps.
struct SpeechVocabulary {
  bool IsText(TokenId token) const { return token < end; }
  bool IsTimestamp(TokenId token) const { return token > no_timestamps; }
  TokenId first_language() const { return start + 1; }
  TokenId no_speech() const { return no_timestamps - 1; }
  TokenId first_timestamp() const { return no_timestamps + 1; }

  TokenId end = 0;
  TokenId start = 0;
  std::vector<std::string> languages;  // Their codes, by token.
  TokenId translate = 0;
  TokenId transcribe = 0;
  TokenId no_timestamps = 0;

  bool multilingual = true;  // If not, the prompt names no language or task.
  std::vector<TokenId> suppressed;
  std::vector<TokenId> suppressed_first;  // As a window's first token only.
  TokenId latest_first_timestamp = 0;
};

// `size` is the number of logits. `generation` overrides `model`, which older folders use instead.
absl::StatusOr<SpeechVocabulary> ReadSpeechVocabulary(const Tokenizer& tokenizer, int size,
                                                      Settings& model, Settings& generation);

}  // namespace isofuse
