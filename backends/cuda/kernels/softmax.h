// Softmax that stands alone, over rows of any width and alignment.
#pragma once

#include "backends/cuda/kernels/norms.h"

namespace isofuse::cuda {

struct SoftmaxParams : Groups {
  static constexpr int kPieceColumns = 1024;

  constexpr int pieces() const { return CeilDiv(width, kPieceColumns); }

  float2* states;  // Split rows only: the maximum and the sum of each piece.
};

// Whether the rows are so few, or so long, that their pieces should go to different blocks.
bool SplitsRows(const SoftmaxParams& params, const Hardware& hardware);

Launch SoftmaxOfWholeRows(const SoftmaxParams& params);

// For the unfused attention of models with sinks. Group g has sink g % heads.
struct SinkSoftmaxParams : Groups {
  const float* sinks;
  int heads;
};

Launch SoftmaxWithSinks(const SinkSoftmaxParams& params, const Hardware& hardware);

// Split rows take these two in turn, and get the same bits.
Launch SummarisePieces(const SoftmaxParams& params, const Hardware& hardware);
Launch SoftmaxOfPieces(const SoftmaxParams& params, const Hardware& hardware);

}  // namespace isofuse::cuda
