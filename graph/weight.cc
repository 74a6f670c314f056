#include "graph/weight.h"

#include <utility>

#include "absl/strings/str_cat.h"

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
  if (!data.empty()) part.data = data.subspan(first * row_bytes(), count * row_bytes());
  return part;
}

size_t Weight::row_bytes() const { return BytesOf(format, columns); }

void Weight::DecodeRow(int row, std::span<float> out) const {
  const FormatInfo& info = Info(format);
  const std::byte* block = data.data() + row * row_bytes();
  for (int column = 0; column < columns; column += info.block_weights, block += info.block_bytes) {
    info.decode(block, &out[column]);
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
