// Sampling as backends/contract/sampling.h defines it. One kernel summarises chunks of logits on
// all multiprocessors; then one block for each output chooses, reading only the chunks that matter.
#pragma once

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/step_tables.h"

namespace isofuse::cuda {

struct alignas(16) ChunkSummary {
  uint64_t best;  // The rank key of its first token by rank.
  float weight;   // Of all its tokens, relative to that one, at temperature 1.
};

struct SamplingParams {
  static constexpr int kChunk = 256;

  constexpr int chunks() const { return CeilDiv(vocabulary, kChunk); }

  int outputs;
  int vocabulary;
  const float* logits;
  const OutputRow* rows;
  ChunkSummary* summaries;  // [output][chunk]
  TokenId* chosen;          // For the next step.
  Choice* choices;          // For the host.
  uint32_t* faults;
};

Launch SummariseLogits(const SamplingParams& params, const Hardware& hardware);
Launch ChooseTokens(const SamplingParams& params);

}  // namespace isofuse::cuda
