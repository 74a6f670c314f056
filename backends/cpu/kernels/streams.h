#pragma once

#include "backends/cpu/weights/weight_rows.h"
#include "graph/formats.h"

namespace isofuse::cpu {

// out[i] += input . rows[i], for a depth of whole blocks.
void AddStreamed(const float* input, Format format, const WeightRows& rows, float* out);

}  // namespace isofuse::cpu
