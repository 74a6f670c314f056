// The input of a product, rounded as the portable arithmetic says and cut into units.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/weights/strip.h"
#include "graph/arithmetic.h"

namespace isofuse::cpu {

enum class Rounding : uint8_t { kIntegers, kShort };
inline constexpr int kRoundings = 2;

inline Rounding RoundingFor(Format format) {
  return Info(format).block_weights > 1 ? Rounding::kIntegers : Rounding::kShort;
}

// Where the instructions want unsigned levels, they are this much too large.
inline constexpr int kLevelBias = 128;

// Word i of `first` and of `second` holds columns 4 i to 4 i + 3. For Integers::kPairs those are
// the even and the odd columns. Otherwise they are signed bytes: a column is 256 first + second.
struct IntegerUnit {
  // The short groups come first, then the long ones.
  static constexpr int kGroups = kMostGroups + kMostGroups / 2;
  static constexpr int FirstGroup(int columns) { return columns == kShortGroup ? 0 : kMostGroups; }

  alignas(kCacheLine) uint32_t first[kUnitQuads];
  float sums[kGroups];
  float scale;
  alignas(kCacheLine) uint32_t second[kUnitQuads];
  int32_t corrections[kGroups];  // -kLevelBias times the sum.
};

struct DenseUnit {
  alignas(kCacheLine) float columns[portable::kDenseUnit];
};

// AMX takes so many tokens at a time, and runs past the last.
inline constexpr int kAmxTokens = 8;

// Some tokens of an input. One unit of all its tokens lies together, and then the next.
struct Operand {
  static constexpr size_t Bytes(Rounding rounding, size_t tokens, int depth) {
    return rounding == Rounding::kIntegers
               ? (tokens * CeilDiv(depth, portable::kIntegerUnit) + kAmxTokens) *
                     sizeof(IntegerUnit)
               : tokens * CeilDiv(depth, portable::kDenseUnit) * sizeof(DenseUnit);
  }

  Operand TokenRange(int start, int count) const {
    return {data, rounding, all_tokens, first + start, count};
  }

  // That of the first token, which the others' follow.
  template <typename Unit>
  Unit* At(size_t unit) const {
    return reinterpret_cast<Unit*>(data) + unit * all_tokens + first;
  }

  std::byte* data = nullptr;
  Rounding rounding = Rounding::kShort;
  int all_tokens = 0;
  int first = 0;
  int tokens = all_tokens;
};

// Fills the first token of `operand`. The last unit is padded with zeros.
void RoundOperand(std::span<const float> row, const Operand& operand);

}  // namespace isofuse::cpu
