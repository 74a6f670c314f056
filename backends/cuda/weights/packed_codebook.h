// Codebooks as kernels read them: a header, and a word for each entry.
//
// An entry of four weights is their magnitudes, a byte each. One of eight is a nibble each, which
// picks 128 + level from the header's first eight bytes. Where weights have signs of their own, a
// nibble's third bit is left for that.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/formats/codebooks.h"

namespace isofuse::cuda {

inline constexpr int kCodebookHeaderBytes = 16;

// Nibbles are in the order of a quad's bytes: columns 0, 2, 1 and 3.
constexpr int CodebookNibble(int column) {
  return (column & 4) | (column & 1) << 1 | (column & 2) >> 1;
}

std::vector<uint32_t> PackCodebook(Codebook<4> book, bool signs);
std::vector<uint32_t> PackCodebook(Codebook<8> book, bool signs);

}  // namespace isofuse::cuda
