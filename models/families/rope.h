// Rotary position embeddings: a model's settings, and the table that the Rope op reads.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/weight.h"
#include "models/files/settings.h"

namespace isofuse {

inline constexpr std::string_view kRopeTableName = "rope";

enum class RopeScaling : uint8_t { kNone, kLinear, kLlama3, kYarn, kLongRope };

struct RopeConfig {
  float base = 10000;
  RopeScaling scaling = RopeScaling::kNone;
  float factor = 1;  // By how much scaling slows a pair down.
  int original_context = 0;
  // Llama 3 and YaRN scale a pair fully if it turns fewer than `slow_turns` times in the original
  // context, and not at all if more than `fast_turns`.
  float slow_turns = 1;
  float fast_turns = 32;
  bool whole_pairs = true;  // YaRN rounds those bounds outwards to whole pairs.
  float magnitude = 1;      // Multiplies cos and sin.
  // LongRoPE slows each pair down by one set of divisors for sequences within the original context,
  // and by another for longer ones. In GGUF they are tensors, and these stay empty.
  std::vector<float> short_divisors;
  std::vector<float> long_divisors;
};

// `by_layer_type`: whether layers with a sliding window have settings of their own.
RopeConfig ReadRopeConfig(Settings& settings, int trained_context, float default_base = 10000,
                          bool by_layer_type = false);
RopeConfig ReadWindowRopeConfig(Settings& settings, float default_base);

// Whether there is one positive number for each pair.
bool AreDivisors(std::span<const float> values, int pairs);

// One row for each position (see ops::Rotation). `divisors` is empty or slows each pair down, as in
// LongRoPE and in GGUF's form of Llama 3's scaling.
Weight MakeRopeTable(const RopeConfig& config, int head_size, int context,
                     std::span<const float> divisors = {});

}  // namespace isofuse
