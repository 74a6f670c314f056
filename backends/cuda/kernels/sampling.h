// Sampling as backends/contract/sampling.h defines it, in the rounds of
// backends/common/device_sampling.h. One kernel summarises chunks of logits on all multiprocessors.
// The others read only the chunks that matter.
#pragma once

#include "backends/common/device_sampling.h"
#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/step_tables.h"

namespace isofuse::cuda {

struct ChunkSummary {
  uint64_t best;  // The rank key of its first token by rank.
  uint64_t best_adjusted;
  float weight;  // Of all its tokens, relative to the best, at temperature 1.
};

// What a round has found.
struct Tally {
  unsigned long long weight;  // In units of 2^-31.
  unsigned long long winner;  // The rank key of its score.
};

struct SamplingParams {
  static constexpr int kChunk = AdjustmentPlaces::kRangeTokens;

  constexpr int chunks() const { return CeilDiv(vocabulary, kChunk); }

  int outputs;
  int vocabulary;
  const float* logits;
  const OutputRow* rows;
  const uint32_t* adjustments;  // Packed, or null.
  ChunkSummary* summaries;      // [output][chunk]
  Tally* tallies;               // [output][kMaxSpreadRounds]
  int rounds;                   // That earlier kernels have tallied.
  TokenId* chosen;              // For the next step.
  Choice* choices;              // For the host, like the next two.
  RankedToken* alternatives;    // Null if no output wants any.
  uint32_t* faults;
};

Launch SummariseLogits(const SamplingParams& params, const Hardware& hardware);
Launch TallyRound(const SamplingParams& params, const Hardware& hardware);
Launch ChooseTokens(const SamplingParams& params);

}  // namespace isofuse::cuda
