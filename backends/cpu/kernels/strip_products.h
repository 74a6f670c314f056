// The inner loops of products. Each adds one strip's sums to out[token], for all of out's tokens,
// and writes whole strips.
#pragma once

#include <algorithm>

#include "backends/cpu/driver/instruction_set.h"
#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/kernels/operands.h"

namespace isofuse::cpu {

// Prefetches a later strip a few rows at a time. A burst would stall the arithmetic.
class StripPrefetch {
 public:
  StripPrefetch() = default;
  StripPrefetch(RowBytes ahead, int rows, size_t row_bytes)
      : ahead_(ahead), rows_(rows), row_bytes_(row_bytes) {}

  void SpreadOver(int steps) { pace_ = CeilDiv(rows_, steps); }

  void Step() {
    for (int i = std::min(pace_, rows_); i > 0; --i, --rows_, ahead_.first += ahead_.stride) {
      // A line that a row shares with the bytes before it came with those.
      for (size_t offset = 0; offset < row_bytes_; offset += kCacheLine)
        PrefetchLine(ahead_.first + offset + kCacheLine - 1);
    }
  }

 private:
  RowBytes ahead_ = {};
  int rows_ = 0;
  size_t row_bytes_ = 0;
  int pace_ = 0;
};

struct IntegerKernel {
  void (*multiply)(const IntegerStrip& strip, int columns, const IntegerUnit* x, const Matrix& out,
                   StripPrefetch prefetch);
  uint8_t bias;  // That it wants in the levels.
};

// With vectors, even if `integers` allows tiles.
IntegerKernel VectorKernel(Integers integers, Grouping grouping);

void MultiplyDense(const DenseStrip& strip, const DenseUnit* x, const Matrix& out);

}  // namespace isofuse::cpu
