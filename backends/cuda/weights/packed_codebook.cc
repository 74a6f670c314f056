#include "backends/cuda/weights/packed_codebook.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace isofuse::cuda {

std::vector<uint32_t> PackCodebook(Codebook<4> book, bool /*signs*/) {
  std::vector<uint32_t> words(kCodebookHeaderBytes / 4);
  for (const auto& entry : book) words.push_back(std::bit_cast<uint32_t>(entry));
  return words;
}

std::vector<uint32_t> PackCodebook(Codebook<8> book, bool signs) {
  std::vector<uint32_t> words(kCodebookHeaderBytes / 4);
  std::vector<int8_t> levels;
  for (const auto& entry : book) {
    uint32_t nibbles = 0;
    for (int column = 0; column < 8; ++column) {
      const size_t pick = std::ranges::find(levels, entry[column]) - levels.begin();
      if (pick == levels.size()) levels.push_back(entry[column]);
      nibbles |= pick << 4 * CodebookNibble(column);
    }
    words.push_back(nibbles);
  }
  std::array<uint8_t, 8> header = {};
  for (size_t pick = 0; pick < levels.size(); ++pick) {
    header.at(pick) = 128 + levels[pick];
    if (signs) header.at(pick + 4) = 128 - levels[pick];
  }
  std::memcpy(words.data(), header.data(), sizeof(header));
  return words;
}

}  // namespace isofuse::cuda
