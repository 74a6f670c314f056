#include "backends/cpu/kernels/dot_products.h"

#include <algorithm>

#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/streams.h"

namespace isofuse::cpu {

void ArrangeInput(Method method, std::span<float> row, float* panel) {
  if (method == Method::kPanels) SortByLane(row, panel);
}

void DotProducts(Method method, const Matrix& input, const Weight& weight, int first_row,
                 const Matrix& out, float* panel) {
  for (int token = 0; token < out.rows; ++token) std::ranges::fill(out[token], 0.0f);
  const size_t row_bytes = weight.row_bytes();
  const auto* data = reinterpret_cast<const uint8_t*>(weight.data.data()) + first_row * row_bytes;
  for (int first = 0; first < out.columns; first += kPanelRows) {
    const int count = std::min(kPanelRows, out.columns - first);
    const WeightRows rows = {data + first * row_bytes, row_bytes, count, weight.columns};
    if (method == Method::kStream) {
      for (int token = 0; token < input.rows; ++token) {
        AddStreamed(input[token].data(), weight.format, rows, &out[token][first]);
      }
    } else {
      AddByPanels(input, weight.format, rows, out.ColumnRange(first, count), panel);
    }
  }
}

}  // namespace isofuse::cpu
