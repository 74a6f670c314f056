#pragma once

#include <span>
#include <string>
#include <vector>

#include "models/text/byte_range.h"
#include "models/text/tokenizer.h"

namespace isofuse {

// Text of the model's, and where it used added tokens and did not merely spell them.
struct WrittenText {
  void Append(const WrittenText& more);
  void Truncate(size_t size);

  std::string text;
  std::vector<ByteRange> markers;
};

// The text is that of a reply with these tokens and no stop texts.
WrittenText SpellOut(std::span<const TokenId> tokens, const Tokenizer& tokenizer,
                     std::span<const TokenId> end_tokens);

}  // namespace isofuse
