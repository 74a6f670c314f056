// Which tokens Whisper may write next. The rules are those of transformers' logits processors.
#pragma once

#include <span>

#include "models/speech/speech_vocabulary.h"

namespace isofuse {

// Bans the tokens that cannot follow `written`, the window's tokens past its prompt.
//
// With `timestamps`, a window opens with one, and they never go back. One after text closes a
// segment; what follows is the end, or another that opens the next. Where both may come, a
// timestamp wins if all of them together are likelier than any other token.
void ApplySpeechRules(std::span<float> logits, std::span<const TokenId> written,
                      const SpeechVocabulary& words, bool timestamps);

}  // namespace isofuse
