#pragma once

#include <span>

#include "backends/cpu/kernels/matrix.h"
#include "graph/weight.h"

namespace isofuse::cpu {

// Pads `row` with zeros to whole blocks, and puts the columns of each segment in the order of their
// lanes: 0, 16, 32 and so on, then 1, 17, 33. `scratch` holds a segment.
void SortByLane(std::span<float> row, float* scratch);

// out[token][i] = input[token] . weight[first_row + i], for up to kPanelRows rows and an input
// that has been through SortByLane.
void MultiplyByPanels(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                      float* panel);

}  // namespace isofuse::cpu
