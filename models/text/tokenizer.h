#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"
#include "models/text/byte_range.h"

namespace isofuse {

using TokenId = int32_t;

inline constexpr size_t kMaxEncodedBytes = size_t{256} << 20;

struct TokenizerSpec;

// What a tokenizer puts around a text, or around two that a model is to compare.
struct TextFrame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
  std::vector<TokenId> between;  // Empty if it knows of no such pairs.
  bool marks_second = false;     // Whether the second text, and what follows, is of token type 1.
};

struct EncodeOptions {
  // Adds what the tokenizer puts around a text, such as BOS. Chat templates write their own.
  bool add_special_tokens = true;
  // A special token's spelling that overlaps one of these is ordinary text. They are in order, do
  // not overlap, and do not otherwise cut the text.
  std::span<const ByteRange> literal_ranges = {};
  // Added tokens that are not special, but that literal ranges are to treat as such.
  std::span<const TokenId> guarded_tokens = {};
  // More is kOutOfRange. The work and memory spent on finding that out follow this, not the text.
  size_t max_tokens = std::numeric_limits<size_t>::max();
};

// Text to token ids and back, as Hugging Face `tokenizers` does it. Immutable: copies are cheap,
// and threads may share one. load_tokenizer.h reads one from a model's files.
class Tokenizer {
 public:
  static absl::StatusOr<Tokenizer> Create(const TokenizerSpec& spec);

  // Refuses more than kMaxEncodedBytes, and invalid UTF-8, naming its offset.
  absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text,
                                              const EncodeOptions& options = {}) const;

  // The text of `tokens`, special ones spelled out. Bytes that are not UTF-8 become U+FFFD.
  std::string Decode(std::span<const TokenId> tokens) const;

  // May be part of a character. Empty for an id outside the vocabulary.
  std::string_view Bytes(TokenId token) const;

  // Whether `token` is a marker, such as <|im_end|>, and not text.
  bool IsSpecial(TokenId token) const;

  // Whether `token` is found by its spelling, be it special or not.
  bool IsAdded(TokenId token) const;

  // The added or special token that is spelled `text`.
  std::optional<TokenId> FindAdded(std::string_view text) const;

  // The added and special tokens that `text` spells, each once and in the order of their ids.
  std::vector<TokenId> AddedIn(std::string_view text) const;

  const TextFrame& frame() const;
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;
  int size() const;  // One more than the largest id.

 private:
  struct Stages;
  class Encoding;

  explicit Tokenizer(std::shared_ptr<const Stages> stages) : stages_(std::move(stages)) {}

  std::shared_ptr<const Stages> stages_;
};

}  // namespace isofuse
