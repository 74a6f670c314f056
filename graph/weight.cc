#include "graph/weight.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/arithmetic.h"

namespace isofuse {

Weight Weight::FromFloats(std::string name, int rows, std::vector<float> values) {
  auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  return {.name = std::move(name),
          .rows = rows,
          .columns = static_cast<int>(owner->size() / rows),
          .data = std::as_bytes(std::span(*owner)),
          .owner = owner};
}

Weight Weight::RowRange(int first, int count) const {
  if (count == rows) return *this;
  Weight part = *this;
  absl::StrAppend(&part.name, "[", first, ":", first + count, "]");
  part.rows = count;
  part.scales.first_row += first;
  if (!data.empty()) part.data = data.subspan(first * row_bytes(), count * row_bytes());
  return part;
}

Weight Weight::Scaled(std::vector<float> values, int patch_rows, int patch_columns) const {
  Weight scaled = *this;
  scaled.scales = {std::make_shared<const std::vector<float>>(std::move(values)), patch_rows,
                   std::min(patch_columns, columns)};
  return scaled;
}

size_t Weight::row_bytes() const { return BytesOf(format, columns); }

int Weight::scales_in_row() const { return scales.values ? CeilDiv(columns, scales.columns) : 0; }

std::span<const float> Weight::ScalesOf(int row) const {
  if (!scales.values) return {};
  const size_t count = scales_in_row();
  return std::span(*scales.values).subspan((scales.first_row + row) / scales.rows * count, count);
}

bool Weight::HasValidScales() const {
  if (!scales.values) return true;
  if (scales.rows < 1 || scales.columns < 1) return false;
  const size_t patch_rows = (scales.first_row + rows - 1) / scales.rows + 1;
  return scales.values->size() >= patch_rows * scales_in_row() &&
         (scales_in_row() == 1 ||
          (format == Format::kF8_E4M3 && scales.columns % kScaleColumns == 0));
}

void Weight::DecodeRow(int row, std::span<float> out, int first_column) const {
  const FormatInfo& info = Info(format);
  const int count = static_cast<int>(std::min<size_t>(out.size(), columns - first_column));
  const std::byte* block = data.data() + row * row_bytes() + BytesOf(format, first_column);
  for (int i = 0; i < count; i += info.block_weights, block += info.block_bytes) {
    info.decode(block, &out[i]);
  }
  const std::span<const float> factors = ScalesOf(row);
  for (int i = 0; i < count && !factors.empty();) {
    const int patch = (first_column + i) / scales.columns;
    const int end = std::min(count, (patch + 1) * scales.columns - first_column);
    for (; i < end; ++i) out[i] *= factors[patch];
  }
}

std::vector<float> Weight::Decode() const {
  std::vector<float> values(static_cast<size_t>(rows) * columns);
  for (int row = 0; row < rows; ++row) {
    DecodeRow(row, std::span(values).subspan(static_cast<size_t>(row) * columns, columns));
  }
  return values;
}

}  // namespace isofuse
