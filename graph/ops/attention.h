// Attention, and the caches that it reads.
#pragma once

#include <optional>

#include "graph/ops/fields.h"

namespace isofuse::ops {

// Stores each row of `x`, rounded to f16, at its position. What is out of range is clamped, and the
// step reports the row as faulty.
//
// In a Q8_0 cache it is the scale of each 32 columns, max |x| / 127, that is rounded so. A code is
// x over that scale, rounded to the nearest integer (ties to even) and clamped to +-127.
struct CacheWrite {
  auto Fields(auto visit) const { return visit(x, Written(cache)); }

  ValueId x;
  ValueId cache;
};

// The six ops below, Scale and SoftCap spell attention. Their rows hold, for each query head, one
// column per position of the cache. Query head h reads cache head h / (query heads / cache heads).
// A token reaches its sequence's cache from the start of the cache's window up to its own position,
// and any row all of a fixed cache. In a bidirectional graph, here and in CausalMask, a token's own
// position stands for the last of its sequence.

// out = query . key for the keys within reach, and 0 for the others.
struct AttentionScores {
  auto Fields(auto visit) const { return visit(queries, key_cache, Written(out)); }

  ValueId queries;
  ValueId key_cache;
  ValueId out;
};

// out = x - the head's slope * the distance between the row's position and the key's.
struct Alibi {
  auto Fields(auto visit) const { return visit(x, slopes, Written(out)); }

  ValueId x;
  WeightId slopes;
  ValueId out;
};

// out = x + mask, in each head. -infinity hides a key.
struct AddMask {
  auto Fields(auto visit) const { return visit(x, mask, Written(out)); }

  ValueId x;
  ValueId mask;
  ValueId out;
};

// out = x up to the row's own position, and -infinity past it.
struct CausalMask {
  auto Fields(auto visit) const { return visit(x, Written(out), Setting("window", window)); }

  ValueId x;
  ValueId out;
  int window = 0;  // If not 0, only so many positions are kept, the row's own being the last.
};

// Over each group of `width` columns. A group that is all -infinity gives zeros.
struct Softmax {
  auto Fields(auto visit) const { return visit(x, Setting("width", width), Written(out), sinks); }

  ValueId x;
  int width;
  ValueId out;
  std::optional<WeightId> sinks;  // One more number in each group, whose weight goes to nobody.
};

// out = the cached values within reach, weighted by `weights`.
struct AttentionValues {
  auto Fields(auto visit) const { return visit(weights, value_cache, Written(out)); }

  ValueId weights;
  ValueId value_cache;
  ValueId out;
};

// Fused: AttentionScores, Scale, SoftCap, Alibi, AddMask, CausalMask, Softmax and AttentionValues.
struct Attention {
  auto Fields(auto visit) const {
    return visit(queries, key_cache, value_cache, Setting("scale", scale), Written(out),
                 Setting("window", window), Setting("soft_cap", soft_cap),
                 Setting("causal", causal), slopes, mask, sinks);
  }

  ValueId queries;
  ValueId key_cache;
  ValueId value_cache;
  float scale;
  ValueId out;
  int window = 0;      // The causal mask's.
  float soft_cap = 0;  // 0 for none.
  bool causal = true;  // If so, the cache has the queries' rows. If not, it is fixed.
  std::optional<WeightId> slopes;
  std::optional<ValueId> mask;
  std::optional<WeightId> sinks;
};

}  // namespace isofuse::ops
