#pragma once

#include <string>
#include <string_view>

#include "models/text/tokenizer_spec.h"

namespace isofuse {

// `text` is valid UTF-8.
std::string Normalize(const NormalizerSpec& spec, std::string_view text);

// Leaves one space between words, and none before a word that starts with kSpaceMark.
std::string TrimSpaces(std::string_view text);

// Finds where offsets in a text lie once it is normalised.
class NormalizedOffsets {
 public:
  NormalizedOffsets(const NormalizerSpec& spec, std::string_view text) : spec_(spec), text_(text) {}

  // `offset` is not before the last one.
  size_t Place(size_t offset);

 private:
  size_t SizeUpTo(size_t offset) const;

  NormalizerSpec spec_;
  std::string_view text_;
  size_t settled_ = 0;
  size_t settled_size_ = 0;
};

}  // namespace isofuse
