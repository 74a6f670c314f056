// Frequencies and angles are rounded to f32 at the steps where transformers rounds them. Models are
// trained with those errors, which reach 0.004 radians at position 100,000.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "models/blocks/rope.h"
#include "models/table_math.h"

namespace isofuse {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

float Llama3Frequency(const RopeConfig& config, float frequency) {
  const float wavelength = 1 / frequency * static_cast<float>(kTurn);
  const float turns = 1 / wavelength * static_cast<float>(config.original_context);
  const float kept =
      std::clamp((turns - config.slow_turns) / (config.fast_turns - config.slow_turns), 0.f, 1.f);
  return (1 - kept) * frequency / config.factor + kept * frequency;
}

// The share of a pair's frequency that YaRN leaves unscaled.
float YarnKept(const RopeConfig& config, int head_size, int pair) {
  const auto pair_turning = [&](double turns) {
    return head_size * table_math::Log(config.original_context / (turns * kTurn)) /
           (2 * table_math::Log(double{config.base}));
  };
  double first = std::max(pair_turning(config.fast_turns), 0.0);
  double last = std::min(pair_turning(config.slow_turns), head_size - 1.0);
  if (config.whole_pairs) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  const auto span = static_cast<float>(first == last ? 0.001 : last - first);
  return 1 - std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / span, 0.f, 1.f);
}

// In radians a position.
float Frequency(const RopeConfig& config, int head_size, int pair, float divisor) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
  const auto period = static_cast<float>(table_math::Exp(exponent * table_math::Log(config.base)));
  switch (config.scaling) {
    case RopeScaling::kNone:
      return 1 / period / divisor;
    case RopeScaling::kLongRope:
      return 1 / (divisor * period);
    case RopeScaling::kLinear:
      return 1 / period / config.factor / divisor;
    case RopeScaling::kLlama3:
      return Llama3Frequency(config, 1 / period) / divisor;
    case RopeScaling::kYarn:
      const float kept = YarnKept(config, head_size, pair);
      return (1 / (config.factor * period) * (1 - kept) + 1 / period * kept) / divisor;
  }
  return 0;
}

float Growth(const RopeConfig& config, int position) {
  if (config.query_growth == 0) return 1;
  const int contexts_begun = 1 + position / config.original_context;
  return 1 + config.query_growth * static_cast<float>(table_math::Log(contexts_begun));
}

}  // namespace

Weight MakeRopeTable(const RopeConfig& config, int head_size, int context,
                     std::span<const float> divisors) {
  constexpr float kStill = 1e-20f;  // GGUF stops a pair by dividing its frequency by 1e30.
  const int rotated = config.RotatedOf(head_size);
  std::vector<float> frequencies(rotated / 2);
  const auto turning = static_cast<int>(config.turning_share * static_cast<float>(rotated)) / 2;
  for (int pair = 0; pair < turning; ++pair) {
    const float frequency = Frequency(config, rotated, pair, divisors.empty() ? 1 : divisors[pair]);
    if (frequency > kStill) frequencies[pair] = frequency;
  }
  // Of the still pairs that end a head, one stands for all.
  const bool whole = rotated == head_size;
  while (whole && frequencies.size() > 1 && frequencies.back() == 0 && frequencies.end()[-2] == 0)
    frequencies.pop_back();
  std::vector<float> table;
  table.reserve(2 * (frequencies.size() + 1) * context);
  for (int position = 0; position < context; ++position) {
    const float growth = Growth(config, position);
    for (const float frequency : frequencies) {
      const float angle = static_cast<float>(config.first_position + position) * frequency;
      const auto [cos, sin] = table_math::TurnBy(angle);
      table.push_back(static_cast<float>(cos) * config.magnitude * growth);
      table.push_back(static_cast<float>(sin) * config.magnitude * growth);
    }
    if (!whole) table.insert(table.end(), {growth, 0});
  }
  return Weight::FromFloats(std::string(kRopeTableName), context, std::move(table));
}

std::vector<int> RotaryOrder(int head_size, int rotated) {
  std::vector<int> order(head_size);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + rotated / 2, order.begin() + rotated,
              order.begin() + (head_size + rotated) / 2);
  return order;
}

}  // namespace isofuse
