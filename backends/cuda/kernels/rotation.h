#pragma once

#include <vector_types.h>

namespace isofuse::cuda {

struct Rotation {
  // `pair` counts through all heads.
  constexpr const float2& Turn(unsigned position, unsigned pair) const {
    return turns[position * head_pairs + pair % head_pairs];
  }

  const float2* turns;  // (cos, sin)
  int head_pairs;
  int pair_stride;  // From the first member of a pair to the second.
};

}  // namespace isofuse::cuda
