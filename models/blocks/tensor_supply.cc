#include "models/blocks/tensor_supply.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

template <size_t kBytes>
void Transpose(const Weight& from, std::byte* to) {
  constexpr size_t kBand = 32;  // Rows that are read together, so that writes fill cache lines.
  const size_t rows = from.rows;
  const size_t columns = from.columns;
  for (size_t first = 0; first < rows; first += kBand) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = first; row < std::min(first + kBand, rows); ++row) {
        std::memcpy(to + (column * rows + row) * kBytes,
                    &from.data[(row * columns + column) * kBytes], kBytes);
      }
    }
  }
}

std::string PatternOf(std::string name) {
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const size_t end = name.find_first_not_of("0123456789", dot + 1);
    if (end != name.npos && end > dot + 1) return name.replace(dot + 1, end - dot - 1, "*");
  }
  return name;
}

}  // namespace

TensorSupply::TensorSupply(Container container, Tensors tensors, Purpose purpose)
    : container_(container), tensors_(std::move(tensors)), purpose_(purpose) {
  for (const auto& [name, weight] : tensors_) patterns_.insert(PatternOf(name));
}

std::string TensorSupply::FullName(Name name, std::string_view suffix) const {
  return absl::StrReplaceAll(std::string(name.in(container_)).append(suffix), {{"*", layer_}});
}

bool TensorSupply::IsInSomeLayer(Name name, std::string_view suffix) const {
  return patterns_.contains(std::string(name.in(container_)).append(suffix));
}

const Weight* TensorSupply::Find(Name name, std::string_view suffix) const {
  const auto found = tensors_.find(FullName(name, suffix));
  return name.in(container_).empty() || found == tensors_.end() ? nullptr : &found->second;
}

void TensorSupply::Refuse(std::string_view tensor, std::string_view problem) {
  status_.Update(absl::InvalidArgumentError(("tensor " + Quoted(tensor) + " ").append(problem)));
}

Weight TensorSupply::Take(const std::string& full_name, int64_t rows, int columns) {
  const auto found = tensors_.extract(full_name);
  if (found.empty()) {
    Refuse(full_name, "is missing");
  } else if (const Weight& weight = found.mapped();
             weight.rows != rows || weight.columns != columns) {
    Refuse(full_name, absl::StrCat("is ", weight.rows, " x ", weight.columns,
                                   ", but the configuration needs ", rows, " x ", columns));
  } else {
    return weight;
  }
  return {.name = full_name, .rows = static_cast<int>(rows), .columns = columns};
}

Weight TensorSupply::Take(Name name, int rows, int columns, std::string_view suffix) {
  return Take(FullName(name, suffix), rows, columns);
}

Weight TensorSupply::TakeFloats(Name name, int rows, int columns, std::string_view suffix,
                                absl::FunctionRef<float(float)> change) {
  Weight stored = Take(name, rows, columns, suffix);
  if (stored.data.empty()) return stored;
  std::vector<float> values = stored.Decode();
  for (float& value : values) value = change(value);
  return Weight::FromFloats(stored.name, rows, std::move(values));
}

void TensorSupply::Drop(Name name) { tensors_.erase(FullName(name)); }

void TensorSupply::DropLayer(int layer) {
  const std::string start = absl::StrCat("blk.", layer, ".");
  std::erase_if(tensors_, [&](const auto& entry) { return entry.first.starts_with(start); });
}

Weight TensorSupply::Make(Weight shape, absl::FunctionRef<void(std::byte*)> fill) const {
  shape.data = {};
  if (!ok()) return shape;
  // Memory that is never written costs nothing.
  const size_t size = shape.rows * shape.row_bytes();
  const std::shared_ptr<std::byte[]> bytes = std::make_unique_for_overwrite<std::byte[]>(size);
  if (purpose_ == Purpose::kRun) fill(bytes.get());
  shape.data = {bytes.get(), size};
  shape.owner = bytes;
  return shape;
}

Weight TensorSupply::Transposed(const Weight& weight) {
  const size_t bytes = Info(weight.format).block_bytes;
  if (Info(weight.format).block_weights != 1 || bytes == 1)
    Refuse(weight.name, "is quantised by columns");
  return Make({weight.name, weight.format, weight.columns, weight.rows},
              [&](std::byte* to) { (bytes == 4 ? Transpose<4> : Transpose<2>)(weight, to); });
}

Weight TensorSupply::PickRows(const Weight& weight, std::span<const int> rows,
                              std::string_view label) const {
  const size_t size = weight.row_bytes();
  const Weight shape = {(weight.name + "[").append(label) + "]", weight.format,
                        static_cast<int>(rows.size()), weight.columns};
  return Make(shape, [&](std::byte* to) {
    for (const int row : rows) to = std::copy_n(&weight.data[row * size], size, to);
  });
}

Weight PickColumns(const Weight& weight, std::span<const int> columns, std::string_view label) {
  std::string name = (weight.name + "[").append(label) + "]";
  if (weight.data.empty())
    return {.name = name, .rows = weight.rows, .columns = static_cast<int>(columns.size())};
  std::vector<float> row(weight.columns);
  std::vector<float> picked;
  for (int i = 0; i < weight.rows; ++i) {
    weight.DecodeRow(i, row);
    for (const int column : columns) picked.push_back(row[column]);
  }
  return Weight::FromFloats(std::move(name), weight.rows, std::move(picked));
}

absl::Status TensorSupply::Finish() {
  if (!tensors_.empty())
    Refuse(tensors_.begin()->first, "is left over: this variant is not supported");
  return status_;
}

}  // namespace isofuse
