// Which token Whisper writes next. The rules are those of transformers' logits processors.
#pragma once

#include <span>

#include "models/speech/speech_vocabulary.h"

namespace isofuse {

struct SpeechChoice {
  TokenId token = 0;
  float logprob = 0;  // Among the tokens that the rules allow. Not finite if no logit is.
};

// The greedy choice after `written`, the window's tokens past its prompt. Overwrites some logits.
//
// With `timestamps`, a window opens with one, and they never go back. One after text closes a
// segment; what follows is the end, or another that opens the next. Where both may come, a
// timestamp wins if all of them together are likelier than any other token.
SpeechChoice ChooseSpeechToken(std::span<float> logits, std::span<const TokenId> written,
                               const SpeechVocabulary& words, bool timestamps);

// The likeliest of the tokens from `first` up to `end`.
SpeechChoice LikeliestAmong(std::span<const float> logits, TokenId first, TokenId end);

}  // namespace isofuse
