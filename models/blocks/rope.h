// Rotary position embeddings: a model's settings, and the table that the Rope op reads.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/ops.h"
#include "graph/weight.h"
#include "models/files/settings.h"

namespace isofuse {

inline constexpr std::string_view kRopeTableName = "rope";

enum class RopeScaling : uint8_t { kNone, kLinear, kLlama3, kYarn, kLongRope };

struct RopeConfig {
  bool operator==(const RopeConfig&) const = default;

  int RotatedOf(int head_size) const { return rotated > 0 ? rotated : head_size; }

  float base = 10000;
  int rotated = 0;  // If not 0, only so many leading columns of a head form pairs.
  ops::Pairing pairing = ops::Pairing::kHalves;
  float turning_share = 1;  // Of the pairs. The slowest ones stand still.
  RopeScaling scaling = RopeScaling::kNone;
  float factor = 1;  // By how much scaling slows a pair down.
  int original_context = 0;
  // Llama 3 and YaRN scale a pair fully if it turns fewer than `slow_turns` times in the original
  // context, and not at all if more than `fast_turns`.
  float slow_turns = 1;
  float fast_turns = 32;
  bool whole_pairs = true;  // YaRN rounds those bounds outwards to whole pairs.
  float magnitude = 1;      // Multiplies cos and sin.
  // Queries grow by this times the logarithm of the number of original contexts begun.
  float query_growth = 0;
  // LongRoPE slows each pair down by one set of divisors for sequences within the original context,
  // and by another for longer ones. In GGUF they are tensors, and these stay empty.
  std::vector<float> short_divisors;
  std::vector<float> long_divisors;
  bool divided = true;     // Whether a GGUF's tensor of divisors applies.
  int first_position = 0;  // That of the table's first row.
};

// What a family's RoPE is where its files do not say, and what they may say.
struct RopeDefaults {
  float base = 10000;
  float share = 0;  // Of a head that is rotated. 0 if the family always rotates all of it.
  bool whole_pairs = true;
  bool by_layer_type = false;  // Whether layers with a window have settings of their own.
};

RopeConfig ReadRopeConfig(Settings& settings, int head_size, int trained_context,
                          const RopeDefaults& defaults = {});
RopeConfig ReadWindowRopeConfig(Settings& settings);

// Whether there is one positive number for each pair.
bool AreDivisors(std::span<const float> values, int pairs);

// One row for each position (see ops::Rotation), for heads in the order of RotaryOrder. It ends
// with the first pair that all later ones repeat. `divisors` is empty or slows each pair down, as
// in LongRoPE and in GGUF's form of Llama 3's scaling.
Weight MakeRopeTable(const RopeConfig& config, int head_size, int context,
                     std::span<const float> divisors = {});

// The Rope op pairs the halves of a whole head. This order of a head's columns makes the rotated
// ones its first pairs. Scores do not change when queries and keys are both put in it.
std::vector<int> RotaryOrder(int head_size, int rotated);

}  // namespace isofuse
