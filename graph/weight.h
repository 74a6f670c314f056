#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/formats.h"

namespace isofuse {

// A number for each patch of `rows` by `columns` weights, which multiplies what the file stores.
struct PatchScales {
  std::shared_ptr<const std::vector<float>> values;  // Row after row; null if there are none.
  int rows = 1;
  int columns = 1;
  int first_row = 0;  // Of a weight that is part of the one that was scaled.
};

// A constant matrix, row after row, as its file stores it. A vector is one row.
struct Weight {
  // Only F8_E4M3 may have patches narrower than its rows, and they are multiples of this.
  static constexpr int kScaleColumns = 64;

  static Weight FromFloats(std::string name, int rows, std::vector<float> values);

  Weight RowRange(int first, int count) const;  // Shares the data.
  Weight Scaled(std::vector<float> values, int patch_rows, int patch_columns) const;

  size_t row_bytes() const;
  int scales_in_row() const;
  std::span<const float> ScalesOf(int row) const;
  bool HasValidScales() const;

  // Fills `out`, or as much of it as the row has from the start of a block on.
  void DecodeRow(int row, std::span<float> out, int first_column = 0) const;
  std::vector<float> Decode() const;

  std::string name;
  Format format = Format::kF32;
  int rows = 0;
  int columns = 0;
  std::span<const std::byte> data;    // May be unaligned.
  std::shared_ptr<const void> owner;  // Keeps `data` alive.
  PatchScales scales;
};

}  // namespace isofuse
