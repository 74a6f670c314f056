#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "backends/cpu/kernels/kv_cache.h"

namespace isofuse::cpu {

inline constexpr int kMaxHeadSize = 512;
inline constexpr int kTileQueries = 4;

// Attention over some of the keys. With w = exp(score - peak), the result is values / weight.
struct alignas(64) SoftmaxState {
  float values[kMaxHeadSize];  // The sum of w * value. Unset past the head's size.
  float weight = 0;            // The sum of w.
  float peak = -std::numeric_limits<float>::infinity();
};

// What is added to a query's scores: the mask, less the slope times each key's distance.
struct ScoreBias {
  const float* mask;  // Null for none.
  float slope;
  int position;
  const float* sink;  // Null for none.
};

// Queries that read the same keys and values, in order of position.
struct QueryTile {
  int FirstVisible(int query) const {
    return window > 0 ? std::max(positions[query] + 1 - window, 0) : 0;
  }

  CachedHead keys;
  CachedHead values;
  float scale;
  float soft_cap;
  int window;
  int count;
  const float* queries[kTileQueries];
  int positions[kTileQueries];  // Of the last key that each sees.
  ScoreBias biases[kTileQueries];
};

// Gives each query its state from the pieces of one span of kAttentionSpan keys.
void AttendSpan(const QueryTile& tile, int span, SoftmaxState* states);

void Merge(const SoftmaxState& later, int head_size, SoftmaxState& state);

}  // namespace isofuse::cpu
