#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/tokenizer.h"

namespace isofuse {

inline constexpr TokenId kNoToken = -1;

// Finds tokens by their text. Loading a vocabulary takes a million look-ups, for which
// std::unordered_map is slow, and Abseil's maps do not survive a failed allocation.
class TokenIndex {
 public:
  explicit TokenIndex(size_t most_tokens = 0) : slots_(std::bit_ceil(2 * most_tokens + 1)) {}

  bool empty() const { return texts_.empty(); }

  // Of tokens with equal texts, the first counts. One without text is left out.
  void Add(std::string_view text, TokenId token) {
    Slot& slot = slots_[Place(text)];
    if (text.empty() || slot.token != kNoToken) return;
    slot = {token, static_cast<uint32_t>(texts_.size()), static_cast<uint32_t>(text.size())};
    texts_ += text;
  }

  TokenId Find(std::string_view text) const { return slots_[Place(text)].token; }

 private:
  struct Slot {
    TokenId token = kNoToken;
    uint32_t begin = 0;
    uint32_t size = 0;
  };

  size_t Place(std::string_view text) const {
    for (size_t hash = std::hash<std::string_view>()(text);; ++hash) {
      const size_t place = hash & (slots_.size() - 1);
      const auto [token, begin, size] = slots_[place];
      if (token == kNoToken || std::string_view(texts_.data() + begin, size) == text) return place;
    }
  }

  std::vector<Slot> slots_;
  std::string texts_;
};

}  // namespace isofuse
