#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "models/text/tokenizer_spec.h"

namespace isofuse {

// Tells at a glance that a text has too many tokens. A byte is at least its share of the longest
// token that holds it, unless it may vanish.
class TokenFloor {
 public:
  TokenFloor() = default;  // Knows of no text that has too many.

  // `tokens` has the bytes of each.
  TokenFloor(const TokenizerSpec& spec, std::span<const std::string> tokens);

  // For text that is yet to be cut at added tokens and normalised.
  bool RawExceeds(std::string_view text, size_t limit) const { return Exceeds(raw_, text, limit); }

  // For text that is yet to be normalised.
  bool SegmentExceeds(std::string_view text, size_t limit) const {
    return Exceeds(segment_, text, limit);
  }

  bool WordsExceed(std::string_view text, size_t limit) const {
    return Exceeds(words_, text, limit);
  }

 private:
  using Shares = std::array<uint32_t, 256>;

  static bool Exceeds(const Shares& shares, std::string_view text, size_t limit);

  Shares raw_{};
  Shares segment_{};
  Shares words_{};
};

}  // namespace isofuse
