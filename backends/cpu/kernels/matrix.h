#pragma once

#include <cstddef>
#include <span>

namespace isofuse::cpu {

// A view of f32 rows.
struct Matrix {
  std::span<float> operator[](int row) const {
    return {data + row * stride, static_cast<size_t>(columns)};
  }

  Matrix RowRange(int first, int count) const {
    return {data + first * stride, count, columns, stride};
  }

  Matrix ColumnRange(int first, int count) const { return {data + first, rows, count, stride}; }

  float* data;
  int rows;
  int columns;
  size_t stride;
};

}  // namespace isofuse::cpu
