// Products with one token. There is nobody to share a strip with, so the levels go straight from
// the format's reader into the sums.
#pragma once

#include "backends/cpu/driver/instruction_set.h"
#include "backends/cpu/kernels/operands.h"

namespace isofuse::cpu {

// Bytes to prefetch for one vector of rows: those for the first unit, and how far each unit moves
// on.
struct ReadAhead {
  RowBytes start;
  size_t step;
};

// Writes the results of one vector of rows.
using SingleTokenKernel = void (*)(RowBytes rows, ReadAhead ahead, const Operand& input,
                                   int columns, float* out);

// Null for formats in which it would gain little.
SingleTokenKernel SingleTokenKernelFor(Integers integers, Format format);

}  // namespace isofuse::cpu
