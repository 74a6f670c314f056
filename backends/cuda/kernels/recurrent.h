// Recurrent ops (graph/ops/recurrent.h). Decoding and prefill share one kernel for each.
#pragma once

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/activation.h"
#include "backends/cuda/kernels/step_tables.h"

namespace isofuse::cuda {

// A step's runs, and their pages of one state.
struct Recurrence {
  // Null if the run keeps nothing after that page of positions.
  constexpr float* After(const QueryTile& run, int position) const {
    return In(pages[run.first_page + position / kPageTokens]);
  }

  // Null unless the state after that row belongs in its run's trail.
  constexpr float* TrailAt(int row) const { return In(rows[row].slot); }

  constexpr float* In(PageId page) const {
    return page == kNoPage ? nullptr : state + page * page_floats;
  }

  int run_count;
  const QueryTile* runs;
  const TokenRow* rows;
  const PageId* pages;
  float* state;
  size_t page_floats;
};

struct ConvolutionParams {
  Recurrence recurrence;
  int longest_run;  // At most.
  int channels;
  int taps;
  const float* x;
  const float* filters;
  Activation activation;
  float* out;
};

struct DeltaParams {
  static constexpr int kHeadSize = 128;

  Recurrence recurrence;
  ops::DeltaHeads heads;
  const float* qkv;
  const float* alpha;
  const float* beta;
  const float* rates;
  const float* bias;
  float* out;
};

Launch ShortConvolution(const ConvolutionParams& params, const Hardware& hardware);
Launch DeltaRule(const DeltaParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
