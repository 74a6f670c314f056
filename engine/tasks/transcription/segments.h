// From one window's tokens to its segments, as in transformers' long-form generation.
#pragma once

#include <span>
#include <vector>

#include "models/speech/speech_vocabulary.h"

namespace isofuse {

// Times are in frames of the spectrogram, from the start of the window.
struct TimedTokens {
  int start = 0;
  int end = 0;
  std::span<const TokenId> tokens;
};

struct CutWindow {
  std::vector<TimedTokens> segments;
  int advance = 0;  // Where the next window starts. Above 0.
};

// `tokens` obey token_rules.h and lack the end token. A segment that they open after another and
// do not close ran past the window's `frames`, so it is left to the next window.
CutWindow CutIntoSegments(std::span<const TokenId> tokens, int frames,
                          const SpeechVocabulary& words);

}  // namespace isofuse
