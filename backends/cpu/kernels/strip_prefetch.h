// What a kernel prefetches for later strips, a little with each group. A burst would stall it.
#pragma once

#include <algorithm>

#include "backends/cpu/weights/strip.h"
#include "graph/arithmetic.h"

namespace isofuse::cpu {

class RowPrefetch {
 public:
  RowPrefetch() = default;
  RowPrefetch(RowBytes ahead, int rows, size_t row_bytes)
      : ahead_(ahead), rows_(rows), row_bytes_(row_bytes) {}

  void SpreadOver(int steps) { pace_ = CeilDiv(rows_, steps); }

  void Step() {
    if (rows_ == 0) return;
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

struct StripPrefetch {
  void SpreadOver(int steps) {
    weights.SpreadOver(steps);
    inputs.SpreadOver(steps);
  }

  void Step() {
    weights.Step();
    inputs.Step();
  }

  RowPrefetch weights;
  RowPrefetch inputs;
};

}  // namespace isofuse::cpu
