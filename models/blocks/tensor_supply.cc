#include "models/blocks/tensor_supply.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "graph/arithmetic.h"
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

// The side of the patches of which `count` cover `extent`: all of it, or a power of two. Else 0.
int PatchSide(int extent, int count) {
  if (count == 1) return extent;
  for (int side = 1; side < extent; side *= 2) {
    if (CeilDiv(extent, side) == count) return side;
  }
  return 0;
}

}  // namespace

TensorSupply::TensorSupply(Container container, Tensors tensors, Purpose purpose)
    : container_(container), tensors_(std::move(tensors)), purpose_(purpose) {
  for (const auto& [name, weight] : tensors_) patterns_.insert(WithAnyLayer(name));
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

Weight TensorSupply::TakeUnscaled(const std::string& name, int64_t rows, int columns) {
  const auto found = tensors_.extract(name);
  if (found.empty()) {
    Refuse(name, "is missing");
  } else if (const Weight& weight = found.mapped();
             weight.rows != rows || weight.columns != columns) {
    Refuse(name, absl::StrCat("is ", weight.rows, " x ", weight.columns,
                              ", but the configuration needs ", rows, " x ", columns));
  } else {
    return weight;
  }
  return {.name = name, .rows = static_cast<int>(rows), .columns = columns};
}

// One for each matrix. The converter leaves out a scale of 1.
Weight TensorSupply::WithGgufScales(const Weight& weight, int stacked) {
  const std::string stem(absl::StripSuffix(weight.name, ".weight"));
  tensors_.erase(stem + ".input_scale");  // For engines that round activations.
  if (!tensors_.contains(stem + ".scale")) return weight;
  const Weight scales = TakeUnscaled(stem + ".scale", 1, stacked);
  return ok() ? weight.Scaled(scales.Decode(), weight.rows / stacked, weight.columns) : weight;
}

// One for each matrix, row or patch.
Weight TensorSupply::WithFp8Scales(const std::string& key, const Weight& weight, int stacked) {
  const bool short_name = tensors_.contains(key + "_scale");
  const std::string name = key + (short_name ? "_scale" : "_scale_inv");
  const auto found = tensors_.extract(name);
  if (found.empty()) {
    Refuse(name, "is missing");
    return weight;
  }
  const Weight& scales = found.mapped();
  const int rows = weight.rows / stacked;
  const bool whole = int64_t{scales.rows} * scales.columns == stacked;
  const int down = whole ? rows : PatchSide(rows, scales.rows / stacked);
  const int across = whole ? weight.columns : PatchSide(weight.columns, scales.columns);
  if (down == 0 || across == 0 || (stacked > 1 && rows % down != 0) ||
      (!whole && scales.rows % stacked != 0)) {
    Refuse(name, absl::StrCat("is ", scales.rows, " x ", scales.columns,
                              ", which does not tile its matrix"));
    return weight;
  }
  Weight scaled = weight.Scaled(scales.Decode(), down, across);
  if (scaled.HasValidScales()) return scaled;
  return Weight::FromFloats(weight.name, weight.rows, scaled.Decode());  // Too narrow for kernels.
}

Weight TensorSupply::Take(const std::string& full_name, int rows, int columns, int stacked) {
  Weight weight = TakeUnscaled(full_name, int64_t{stacked} * rows, columns);
  if (!ok()) return weight;
  if (container_ == Container::kGguf) return WithGgufScales(weight, stacked);
  return weight.format == Format::kF8_E4M3 ? WithFp8Scales(full_name, weight, stacked) : weight;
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

void TensorSupply::DropLayer(int layer) { DropAllUnder(absl::StrCat("blk.", layer, ".")); }

void TensorSupply::DropAllUnder(std::string_view start) {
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
  const Weight picked = Make(shape, [&](std::byte* to) {
    for (const int row : rows) to = std::copy_n(&weight.data[row * size], size, to);
  });
  std::vector<float> scales;
  for (const int row : rows) std::ranges::copy(weight.ScalesOf(row), std::back_inserter(scales));
  return scales.empty() ? picked : picked.Scaled(std::move(scales), 1, weight.scales.columns);
}

Weight Times(const Weight& weight, float factor) {
  if (!weight.scales.values) return weight.Scaled({factor}, weight.rows, weight.columns);
  std::vector<float> scales;
  for (int row = 0; row < weight.rows; ++row) {
    for (const float scale : weight.ScalesOf(row)) scales.push_back(scale * factor);
  }
  return weight.Scaled(std::move(scales), 1, weight.scales.columns);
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
