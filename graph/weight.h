#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/formats.h"

namespace isofuse {

// A constant matrix, row after row, as its file stores it. A vector is one row.
struct Weight {
  static Weight FromFloats(std::string name, int rows, std::vector<float> values);

  Weight RowRange(int first, int count) const;  // Shares the data.
  size_t row_bytes() const;
  void DecodeRow(int row, std::span<float> out) const;
  std::vector<float> Decode() const;

  std::string name;
  Format format = Format::kF32;
  int rows = 0;
  int columns = 0;
  std::span<const std::byte> data;    // May be unaligned.
  std::shared_ptr<const void> owner;  // Keeps `data` alive.
};

}  // namespace isofuse
