#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/plan/reductions.h"

namespace isofuse::cuda {

// 32 columns of a page in Q8_0.
struct alignas(16) CodeBlock {
  static constexpr int kColumns = 32;
  static constexpr int kCodeBias = 128;

  uint8_t codes[kColumns * kPageTokens];  // Ordered as a piece of an f16 cache with heads of 32.
  uint16_t scales[kPageTokens];           // Ordered as one column of f16 values.
};

// A cache is stored as [page][head] pieces of kPageTokens x head_size f16 numbers. A piece is in
// the order of the B fragments that attention multiplies, 16 bytes to a lane, so a warp reads it
// with plain coalesced loads:
//   keys    [position / 8][column / 32][position % 8][column % 32]
//   values  [column][position % 8 / 2][position / 8][position % 2]
// A quantised one is [page][column / 32] blocks of codes.
struct Cache {
  enum Order : uint8_t { kKeys, kValues };

  constexpr int piece_elements() const { return kPageTokens * head_size; }

  constexpr uint16_t* Piece(int page, int head) const {
    return data + (static_cast<size_t>(page) * heads + head) * piece_elements();
  }

  // An element's offset is the sum of these two. `column` counts through all heads.
  constexpr int ColumnOffset(int column) const {
    return order == kKeys ? ColumnOffset(column / head_size, column % head_size)
                          : column * kPageTokens;
  }
  constexpr int ColumnOffset(int head, int in_head) const {
    return head * piece_elements() + (order == kKeys ? PlaceInKey(in_head) : in_head * kPageTokens);
  }
  constexpr size_t SlotOffset(unsigned slot) const {
    const unsigned at = slot % kPageTokens;
    return static_cast<size_t>(slot / kPageTokens) * (heads * piece_elements()) +
           (order == kKeys ? at / 8 * 8 * head_size + at % 8 * 32 : PlaceInColumn(at));
  }

  static constexpr unsigned PlaceInKey(unsigned column) { return column / 32 * 256 + column % 32; }

  static constexpr unsigned PlaceInColumn(unsigned at) {
    return at % 8 / 2 * 8 + at / 8 * 2 + at % 2;
  }

  constexpr unsigned CodeOffset(unsigned at, unsigned column) const {
    return order == kKeys ? at * 32 + column % 32 : column % 32 * kPageTokens + PlaceInColumn(at);
  }

  uint16_t* data;
  int heads;
  int head_size;
  Order order;
  bool quantised;
  uint32_t* faults;  // Gets a flag for each row that does not fit.
};

}  // namespace isofuse::cuda
