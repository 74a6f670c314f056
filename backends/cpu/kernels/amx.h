#pragma once

#include "backends/cpu/kernels/strip_products.h"

namespace isofuse::cpu {

// Holds this thread's AMX tiles. Only for Integers::kTiles, and for long groups: storing the sums
// takes most of the time, so with short ones VNNI is as fast.
class AmxTiles {
 public:
  explicit AmxTiles(bool offsets);
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  ~AmxTiles();

  // It reads and writes on to a multiple of kAmxTokens. Rows of sums must start cache lines.
  IntegerKernel kernel() const { return kernel_; }

 private:
  IntegerKernel kernel_ = {};
};

}  // namespace isofuse::cpu
