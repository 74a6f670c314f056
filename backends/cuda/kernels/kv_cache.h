#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/plan/reductions.h"

namespace isofuse::cuda {

// A cache is stored as [page][head] pieces of kPageTokens x head_size f16 numbers. A piece is in
// the order of the B fragments that attention multiplies, 16 bytes to a lane, so a warp reads it
// with plain coalesced loads:
//   keys    [position / 8][column / 32][position % 8][column % 32]
//   values  [column][position % 8 / 2][position / 8][position % 2]
struct Cache {
  enum Order : uint8_t { kKeys, kValues };

  static constexpr int kHeadMultiple = 32;

  constexpr int piece_elements() const { return kPageTokens * head_size; }

  constexpr uint16_t* Piece(int page, int head) const {
    return data + (static_cast<size_t>(page) * heads + head) * piece_elements();
  }

  // An element's offset is the sum of these two. `column` counts through all heads.
  constexpr int ColumnOffset(int column) const {
    return order == kKeys
               ? column / head_size * piece_elements() + column % head_size / 32 * 256 + column % 32
               : column * kPageTokens;
  }
  constexpr size_t SlotOffset(unsigned slot) const {
    const unsigned at = slot % kPageTokens;
    return static_cast<size_t>(slot / kPageTokens) * (heads * piece_elements()) +
           (order == kKeys ? at / 8 * 8 * head_size + at % 8 * 32
                           : at % 8 / 2 * 8 + at / 8 * 2 + at % 2);
  }

  uint16_t* data;
  int heads;
  int head_size;
  Order order;
};

}  // namespace isofuse::cuda
