#include "backends/cpu/kernels/dot_products.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/row_math.h"
#include "backends/cpu/kernels/single_token.h"
#include "backends/cpu/kernels/strip_products.h"

namespace isofuse::cpu {
namespace {

constexpr int kMostUnitBytes = 272;  // Of Q8_0.

// From so many tokens on, multiplying a strip takes longer than unpacking it, and so prefetches.
constexpr int kTokensThatHideMemory = 3;

// Where no rows follow, a row is prefetched so many units ahead.
constexpr int kUnitsAhead = 2;

// A token's unit is prefetched in so many pieces.
constexpr int kPiecesOfInput = 3;

// One strip of a call.
struct Spot {
  int row;
  int unit;
};

// Takes a call's strips in the order that suits its number of tokens.
class StripWalk {
 public:
  StripWalk(const Weight& weight, int first_row, const Matrix& out, bool continued,
            int unit_columns)
      : weight_(weight),
        out_(out),
        continued_(continued),
        unit_columns_(unit_columns),
        units_(CeilDiv(weight.columns, unit_columns)),
        unit_bytes_(BytesOf(weight.format, unit_columns)),
        row_bytes_(weight.row_bytes()),
        first_(reinterpret_cast<const uint8_t*>(weight.data.data()) + first_row * row_bytes_) {
    for (int row = 0; weight.scales.values && row < RoundUp(out.columns, strip_rows_); ++row)
      scales_[row] = weight.ScalesOf(first_row + std::min(row, out.columns - 1)).data();
  }

  // Calls visit(spot, its bytes, bytes to prefetch). For each row, the units come in order.
  template <typename Visit>
  void ForEach(Visit visit) {
    if (out_.rows <= kStreamedTokens) {
      for (int row = 0; row < out_.columns; row += strip_rows_) {
        const uint8_t* next_strip = Start({row + strip_rows_, 0});
        const bool last = row + strip_rows_ >= out_.columns && !continued_;
        for (int unit = 0; unit < units_; ++unit) {
          visit(Spot{row, unit}, Bytes({row, unit}),
                last ? RowBytes{Start({row, std::min(unit + kUnitsAhead, units_ - 1)}), row_bytes_}
                     : RowBytes{next_strip + unit_bytes_ * unit * strip_rows_, unit_bytes_});
        }
      }
      return;
    }
    // One unit of the input then stays in the cache while all rows pass by.
    for (int unit = 0; unit < units_; ++unit) {
      for (int row = 0; row < out_.columns; row += strip_rows_) {
        const Spot next = unit + 1 < units_ ? Spot{row, unit + 1} : Spot{row + out_.columns, 0};
        visit(Spot{row, unit}, Bytes({row, unit}), RowBytes{Start(next), row_bytes_});
      }
    }
  }

  int ColumnsOf(Spot spot) const {
    return std::min(unit_columns_, weight_.columns - spot.unit * unit_columns_);
  }

  Matrix SumsOf(Spot spot) const { return out_.ColumnRange(spot.row, strip_rows_); }

  // With many tokens, the strips of a unit also share out the input's next unit.
  StripPrefetch Prefetch(Spot spot, RowBytes ahead, const Operand& input) const {
    const RowPrefetch weights(ahead, strip_rows_, unit_bytes_);
    if (out_.rows <= kStreamedTokens) return {weights};
    constexpr size_t kPiece = sizeof(IntegerUnit) / kPiecesOfInput;
    const int pieces = CeilDiv(kPiecesOfInput * input.tokens, CeilDiv(out_.columns, strip_rows_));
    const auto* next =
        reinterpret_cast<const uint8_t*>(input.At<IntegerUnit>((spot.unit + 1) % units_));
    return {weights, {{next + spot.row / strip_rows_ * kPiece * pieces, kPiece}, pieces, kPiece}};
  }

  // Multiplies `count` numbers of each row by the scale of its patch, if the weight has those.
  void ApplyScales(Spot spot, float* numbers, int count) const {
    if (!weight_.scales.values) return;
    const int patch = spot.unit * unit_columns_ / weight_.scales.columns;
    std::array<float, kMostStripRows> scales{};
    for (int row = 0; row < strip_rows_; ++row) scales[row] = scales_[spot.row + row][patch];
    MultiplyEach(Row(numbers, static_cast<size_t>(count) * strip_rows_),
                 ConstRow(scales).first(strip_rows_));
  }

 private:
  const uint8_t* Start(Spot spot) const {
    return first_ + spot.row * row_bytes_ + spot.unit * unit_bytes_;
  }

  // A strip that lacks rows, or single numbers of its columns, is copied and padded with zeros.
  RowBytes Bytes(Spot spot) {
    const int rows = std::min(strip_rows_, out_.columns - spot.row);
    const size_t bytes = std::min(unit_bytes_, row_bytes_ - spot.unit * unit_bytes_);
    const bool by_blocks = unit_columns_ == portable::kIntegerUnit;
    if (rows == strip_rows_ && (by_blocks || bytes == unit_bytes_))
      return {Start(spot), row_bytes_};
    std::fill_n(padded_, strip_rows_ * unit_bytes_, 0);
    for (int row = 0; row < rows; ++row)
      std::copy_n(Start(spot) + row * row_bytes_, bytes, padded_ + row * unit_bytes_);
    return {padded_, unit_bytes_};
  }

  const Weight& weight_;
  Matrix out_;
  bool continued_;
  int strip_rows_ = StripRows();
  int unit_columns_;
  int units_;
  size_t unit_bytes_;
  size_t row_bytes_;
  const uint8_t* first_;
  const float* scales_[kMostProductRows];
  uint8_t padded_[kMostStripRows * kMostUnitBytes];
};

void IntegerProducts(const Operand& input, const Weight& weight, int first_row, const Matrix& out,
                     bool continued) {
  const Grouping grouping = GroupingOf(weight.format);
  const Integers integers = CurrentInstructionSet().integers;
  std::optional<AmxTiles> tiles;
  if (integers == Integers::kTiles && grouping.columns == kLongGroup &&
      input.tokens >= 2 * kAmxTokens) {
    tiles.emplace(grouping.offsets);
  }
  const IntegerKernel kernel = tiles ? tiles->kernel() : VectorKernel(integers, grouping);
  const auto unpack = UnpackersOf(weight.format).integers;
  StripWalk walk(weight, first_row, out, continued, portable::kIntegerUnit);
  IntegerStrip strip;
  const bool late = input.tokens >= kTokensThatHideMemory;
  walk.ForEach([&](Spot spot, RowBytes bytes, RowBytes ahead) {
    const int columns = walk.ColumnsOf(spot);
    unpack(bytes, late ? RowBytes{bytes.first, 0} : ahead, columns, kernel.bias, strip);
    walk.ApplyScales(spot, strip.steps, columns / grouping.columns);
    if (grouping.offsets) walk.ApplyScales(spot, strip.offsets, columns / grouping.columns);
    kernel.multiply(strip, columns, input.At<IntegerUnit>(spot.unit), walk.SumsOf(spot),
                    late ? walk.Prefetch(spot, ahead, input) : StripPrefetch());
  });
}

void DenseProducts(const Operand& input, const Weight& weight, int first_row, const Matrix& out,
                   bool continued) {
  const bool wide = weight.format == Format::kF32 || weight.scales.values;
  const auto unpack = UnpackersOf(weight.format).dense;
  StripWalk walk(weight, first_row, out, continued, portable::kDenseUnit);
  DenseStrip strip;
  const Row numbers(strip.weights, size_t{portable::kDenseUnit} * StripRows());
  walk.ForEach([&](Spot spot, RowBytes bytes, RowBytes ahead) {
    unpack(bytes, ahead, strip);
    walk.ApplyScales(spot, strip.weights, walk.ColumnsOf(spot));
    if (wide) Narrow(numbers);
    MultiplyDense(strip, input.At<DenseUnit>(spot.unit), walk.SumsOf(spot));
  });
}

// Returns false, and does nothing, unless there is a kernel for this call.
bool SingleTokenProducts(const Operand& input, const Weight& weight, int first_row,
                         const Matrix& out, bool continued) {
  const int rows = StripRows() / 2;
  if (input.tokens != 1 || weight.scales.values || out.columns % rows != 0) return false;
  const SingleTokenKernel kernel =
      SingleTokenKernelFor(CurrentInstructionSet().integers, weight.format);
  if (kernel == nullptr) return false;
  const size_t row_bytes = weight.row_bytes();
  const size_t unit_bytes = BytesOf(weight.format, portable::kIntegerUnit);
  const auto* first = reinterpret_cast<const uint8_t*>(weight.data.data()) + first_row * row_bytes;
  for (int row = 0; row < out.columns; row += rows, first += rows * row_bytes) {
    const bool last = row + rows == out.columns && !continued;
    const ReadAhead ahead =
        last ? ReadAhead{{first + kUnitsAhead * unit_bytes, row_bytes}, unit_bytes}
             : ReadAhead{{first + rows * row_bytes, unit_bytes}, rows * unit_bytes};
    kernel({first, row_bytes}, ahead, input, weight.columns, out.data + row);
  }
  return true;
}

}  // namespace

void DotProducts(const Operand& input, const Weight& weight, int first_row, const Matrix& out,
                 bool continued) {
  if (SingleTokenProducts(input, weight, first_row, out, continued)) return;
  for (int token = 0; token < out.rows; ++token)
    std::fill_n(out[token].data(), RoundUp(out.columns, kMostStripRows), 0.0f);
  if (input.rounding == Rounding::kIntegers)
    return IntegerProducts(input, weight, first_row, out, continued);
  DenseProducts(input, weight, first_row, out, continued);
}

}  // namespace isofuse::cpu
