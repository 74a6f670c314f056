#pragma once

#include <vector_types.h>

#include <algorithm>

namespace isofuse::cuda {

struct Rotation {
  // `pair` counts through all heads.
  constexpr const float2& Turn(unsigned position, unsigned pair) const {
    return TurnInHead(position, pair % head_pairs);
  }

  constexpr const float2& TurnInHead(unsigned position, unsigned pair) const {
    return turns[position * table_pairs + std::min(pair, table_pairs - 1)];
  }

  const float2* turns;  // (cos, sin)
  unsigned head_pairs;
  unsigned table_pairs;
  int pair_stride;  // From the first member of a pair to the second.
};

}  // namespace isofuse::cuda
