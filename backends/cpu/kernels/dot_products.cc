#include "backends/cpu/kernels/dot_products.h"

#include <algorithm>

#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/streams.h"

namespace isofuse::cpu {
namespace {

void Stream(const Matrix& input, Format format, const WeightRows& rows, const Matrix& out) {
  for (int token = 0; token < input.rows; ++token) {
    AddStreamed(input[token].data(), format, rows, out[token].data());
  }
}

// Decodes a few whole rows at a time into `panel`, which holds a segment of many.
void StreamPlainly(const Matrix& input, const Weight& weight, int first_row, const Matrix& out,
                   float* panel) {
  constexpr int kRows = 4;
  static_assert(kRows * kMaxProductSegments <= kPanelRows);
  const size_t depth = weight.columns;
  for (int first = 0; first < out.columns; first += kRows) {
    const int count = std::min(kRows, out.columns - first);
    for (int row = 0; row < count; ++row) {
      weight.DecodeRow(first_row + first + row, {panel + row * depth, depth});
    }
    Stream(input, Format::kF32,
           {reinterpret_cast<const uint8_t*>(panel), depth * sizeof(float), count, weight.columns},
           out.ColumnRange(first, count));
  }
}

}  // namespace

void ArrangeInput(Method method, std::span<float> row, float* panel) {
  if (method == Method::kPanels) SortByLane(row, panel);
}

void DotProducts(Method method, const Matrix& input, const Weight& weight, int first_row,
                 const Matrix& out, float* panel) {
  for (int token = 0; method == Method::kStream && token < out.rows; ++token)
    std::ranges::fill(out[token], 0.0f);
  for (int first = 0; first < out.columns; first += kPanelRows) {
    const Matrix part = out.ColumnRange(first, std::min(kPanelRows, out.columns - first));
    if (method == Method::kPanels) {
      MultiplyByPanels(input, weight, first_row + first, part, panel);
    } else if (HasVectorDecoder(weight)) {
      Stream(input, weight.format, WeightRows::Of(weight, first_row + first, part.columns), part);
    } else {
      StreamPlainly(input, weight, first_row + first, part, panel);
    }
  }
}

}  // namespace isofuse::cpu
