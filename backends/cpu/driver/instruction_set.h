// The instructions that the kernels use. They change the speed and never a bit.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph/status.h"

namespace isofuse::cpu {

// How 16-bit activations meet the levels of block formats.
enum class Integers : uint8_t {
  kPairs,  // Two 16-bit products to a lane.
  kBytes,  // Four 8-bit products to a lane, for each of two planes: VNNI, Arm's dot products.
  kTiles,  // The same, and AMX for many tokens.
};

struct InstructionSet {
  std::string_view key;  // In ISOFUSE_CPU.
  std::string_view name;
  int64_t target;  // Highway's.
  Integers integers;
};

// Those that this processor has, the fastest first.
std::span<const InstructionSet> InstructionSets();

const InstructionSet& CurrentInstructionSet();

// For the whole process, and not while a step runs.
void UseInstructionSet(const InstructionSet& set);

// Uses the one that ISOFUSE_CPU names, if any. Only the first call does anything.
absl::Status UseRequestedInstructionSet();

}  // namespace isofuse::cpu
