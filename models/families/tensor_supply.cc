#include "models/families/tensor_supply.h"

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

}  // namespace

std::string TensorSupply::FullName(Name name, std::string_view suffix) const {
  const std::string pattern = std::string(name.in(container_)).append(suffix);
  return absl::StrReplaceAll(pattern, {{"*", absl::StrCat(layer_)}});
}

const Weight* TensorSupply::Find(Name name, std::string_view suffix) const {
  const auto found = tensors_.find(FullName(name, suffix));
  return name.in(container_).empty() || found == tensors_.end() ? nullptr : &found->second;
}

void TensorSupply::Refuse(std::string_view tensor, std::string_view problem) {
  status_.Update(absl::InvalidArgumentError(("tensor " + Quoted(tensor) + " ").append(problem)));
}

Weight TensorSupply::TakeExactly(const std::string& name, int rows, int columns) {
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
  return {.name = name, .rows = rows, .columns = columns};
}

Weight TensorSupply::Take(Name name, int rows, int columns, std::string_view suffix) {
  return TakeExactly(FullName(name, suffix), rows, columns);
}

Weight TensorSupply::TakeTransposed(Name name, int rows, int columns) {
  const Weight stored = Take(name, columns, rows);
  if (Info(stored.format).block_weights != 1) Refuse(stored.name, "is quantised by columns");
  if (!status_.ok()) return {.name = stored.name, .rows = rows, .columns = columns};
  const auto bytes = std::make_shared<std::vector<std::byte>>(stored.data.size());
  (stored.format == Format::kF32 ? Transpose<4> : Transpose<2>)(stored, bytes->data());
  return {stored.name, stored.format, rows, columns, *bytes, bytes};
}

std::vector<Weight> TensorSupply::TakeExperts(Name name, int experts, int rows, int columns) {
  const bool stacked = container_ == Container::kGguf;
  const Weight stack = stacked ? Take(name, experts * rows, columns) : Weight();
  std::vector<Weight> weights;
  for (int expert = 0; expert < experts; ++expert) {
    const std::string own = absl::StrReplaceAll(FullName(name), {{"#", absl::StrCat(expert)}});
    weights.push_back(stacked ? stack.RowRange(expert * rows, rows)
                              : TakeExactly(own, rows, columns));
  }
  return weights;
}

absl::Status TensorSupply::Finish() {
  if (!tensors_.empty())
    Refuse(tensors_.begin()->first, "is left over: this variant is not supported");
  return status_;
}

}  // namespace isofuse
