// What the samplers of the GPU back ends share.
//
// They find top-p's choice by rejection, without sorting. A round tallies the tokens above a cut:
// their weight, and the winner of a draw among them. The first round takes all tokens, and each
// later one those that rank before the last winner. If these weigh less than top-p keeps, that
// winner is kept itself, and so is the choice. On average, -ln(top_p) winners are rejected.
//
// The first rounds are spread over the device, and one group of threads does any that remain.
// Weights are integers, so where a round ran changes no bit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/common/flat_step.h"
#include "backends/contract/adjustment.h"

namespace isofuse {

inline constexpr int kMaxSpreadRounds = 4;

// The work that a step's outputs ask for.
struct SamplingShape {
  static SamplingShape Of(const Step& step);

  bool operator==(const SamplingShape&) const = default;

  int spread_rounds = 0;  // For draws without top-k.
  bool top_k = false;
  bool alternatives = false;
};

// A step with adjustments runs in two parts, and they arrive between the two.
enum class StepPart : uint8_t { kWhole, kBeforeSampling, kFromSampling };

std::span<const Op> OpsOf(const Graph& graph, const StepSize& size, StepPart part);

// The words of a step's adjustments begin with this for each output. Each is an index into those
// words, or 0 for what the output does without.
struct AdjustmentPlaces {
  static constexpr int kRangeTokens = 256;

  uint32_t allowed = 0;  // A bit for each token of whole ranges.
  uint32_t ranges = 0;   // The number of edits before each range of tokens, and then of all.
  uint32_t edits = 0;
};

size_t PackedWords(std::span<const Adjustment> adjustments, int vocabulary);
void Pack(std::span<const Adjustment> adjustments, int vocabulary, uint32_t* words);

// The device memory that a program keeps for them: a power of two, or 0 if it does not sample.
// Kernels read any that are larger from the host's memory.
size_t AdjustmentRoom(const Plan& plan);

// The columns of what the step samples from, or 0 if it does not.
int SampledVocabulary(const Graph& graph, const StepSize& size);

}  // namespace isofuse
