// Products in the portable arithmetic (docs/arithmetic.md). One thread does a call. It unpacks the
// weights from where they lie, a strip at a time, and multiplies each strip by all its tokens. A
// single token mostly does without the strip.
#pragma once

#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/kernels/operands.h"
#include "graph/weight.h"

namespace isofuse::cpu {

// With up to so many tokens, memory limits a product, and its weights are read in their order.
inline constexpr int kStreamedTokens = 16;

// The most rows of a weight in one call.
inline constexpr int kMostProductRows = 512;

// out[token][i] = input[token] . weight[first_row + i]. `out` has room to round its columns up to
// kMostStripRows, and its tokens to kAmxTokens. Its rows start cache lines. If `continued`, the
// weight's next rows are prefetched.
void DotProducts(const Operand& input, const Weight& weight, int first_row, const Matrix& out,
                 bool continued = false);

}  // namespace isofuse::cpu
