// The inner loops of products. Each adds one strip's sums to out[token], for all of out's tokens,
// and writes whole strips.
#pragma once

#include "backends/cpu/driver/instruction_set.h"
#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/strip_prefetch.h"

namespace isofuse::cpu {

struct IntegerKernel {
  void (*multiply)(const IntegerStrip& strip, int columns, const IntegerUnit* x, const Matrix& out,
                   StripPrefetch prefetch);
  uint8_t bias;  // That it wants in the levels.
};

// With vectors, even if `integers` allows tiles.
IntegerKernel VectorKernel(Integers integers, Grouping grouping);

void MultiplyDense(const DenseStrip& strip, const DenseUnit* x, const Matrix& out);

}  // namespace isofuse::cpu
