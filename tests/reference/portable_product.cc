// Levels and scales come from the formats' descriptions, with which the CPU shares no parsing.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include "backends/common/portable.h"
#include "graph/formats/blocks.h"
#include "tests/reference/portable_rows.h"

namespace isofuse::reference::exact {
namespace {

using portable::kDenseUnit;
using portable::kIntegerUnit;

struct IntegerRow {
  explicit IntegerRow(View x) {
    for (size_t first = 0; first < x.size(); first += kIntegerUnit) {
      const View unit = x.subspan(first, std::min<size_t>(kIntegerUnit, x.size() - first));
      float peak = portable::kTiny;
      for (const float number : unit) peak = std::max(peak, std::abs(number));
      float scale = std::ldexp(1.0f, std::ilogb(peak) - 14);
      if (peak / scale >= 32512) scale *= 2;
      scales.push_back(scale);
      for (const float number : unit)
        integers.push_back(static_cast<int>(std::rint(number / scale)));
    }
  }

  std::vector<int> integers;
  Floats scales;
};

struct BlockRow {
  float Times(const IntegerRow& x) const {
    float total = 0;
    for (size_t group = 0; const float scale : x.scales) {
      float unit = 0;
      for (const size_t end = std::min(steps.size(), group + kIntegerUnit / group_columns);
           group < end; ++group) {
        int products = 0;
        int inputs = 0;
        for (size_t i = group * group_columns; i < (group + 1) * group_columns; ++i) {
          products += levels[i] * x.integers[i];
          inputs += x.integers[i];
        }
        float term = static_cast<float>(products) * steps[group];
        if (!offsets.empty()) term += static_cast<float>(inputs) * offsets[group];
        unit += term;
      }
      total += unit * scale;
    }
    return total;
  }

  size_t group_columns = 0;
  std::vector<int> levels;
  Floats steps;
  Floats offsets;
};

template <typename Block>
int LevelOf(const Block& block, int column) {
  constexpr blocks::Traits kTraits = Block::kTraits;
  if constexpr (kTraits.run == 0) {
    const int code = block.Code(column / blocks::kGroup, column % blocks::kGroup);
    return kTraits.levels == Levels{} ? code - kTraits.zero : kTraits.levels[code];
  } else {
    const auto level = int{Block::Book()[block.Index(column / kTraits.run)][column % kTraits.run]};
    if constexpr (kTraits.signs) return block.Signs(column / 8) >> column % 8 & 1 ? -level : level;
    return level;
  }
}

template <typename Block>
BlockRow ReadBlocks(const Weight& weight, int row) {
  BlockRow read;
  if constexpr (!blocks::Dense<Block>) {
    constexpr blocks::Traits kTraits = Block::kTraits;
    read.group_columns = kTraits.field_columns == 16 || kTraits.scale_columns == 16 ? 16 : 32;
    const float patch = weight.scales.values ? weight.ScalesOf(row)[0] : 1;
    for (size_t offset = 0; offset < weight.row_bytes(); offset += sizeof(Block)) {
      Block block;
      std::memcpy(&block, &weight.data[row * weight.row_bytes() + offset], sizeof(block));
      for (int column = 0; column < kTraits.weights; ++column) {
        read.levels.push_back(LevelOf(block, column));
        if (column % read.group_columns != 0) continue;
        const int group = column / blocks::kGroup;
        read.steps.push_back(block.Scale(group) * static_cast<float>(block.Field(group)) * patch);
        if constexpr (requires { block.OffsetField(0); }) {
          read.offsets.push_back(block.Offset() * static_cast<float>(block.OffsetField(group)) *
                                 patch);
        } else if (kTraits.offsets) {
          read.offsets.push_back(block.Offset() * patch);
        }
      }
    }
  }
  return read;
}

template <typename... Blocks>
auto ReaderOf(Format format, const std::tuple<Blocks...>* /*formats*/) {
  return std::array{&ReadBlocks<Blocks>...}[static_cast<size_t>(format)];
}

float DenseProduct(View x, View weights) {
  float total = 0;
  for (size_t first = 0; first < x.size(); first += kDenseUnit) {
    float unit = 0;
    for (size_t i = first; i < std::min(first + kDenseUnit, x.size()); ++i)
      unit += x[i] * portable::Narrow(weights[i]);
    total += unit;
  }
  return total;
}

}  // namespace

std::vector<Floats> Product(const std::vector<Floats>& inputs, const Weight& weight) {
  std::vector<Floats> out(inputs.size());
  if (Info(weight.format).block_weights > 1) {
    const std::vector<IntegerRow> rounded(inputs.begin(), inputs.end());
    const auto read = ReaderOf(weight.format, static_cast<const blocks::All*>(nullptr));
    for (int row = 0; row < weight.rows; ++row) {
      const BlockRow weights = read(weight, row);
      for (size_t i = 0; i < out.size(); ++i) out[i].push_back(weights.Times(rounded[i]));
    }
    return out;
  }
  std::vector<Floats> rounded = inputs;
  for (Floats& x : rounded) std::ranges::transform(x, x.begin(), portable::Short);
  Floats weights(weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    weight.DecodeRow(row, weights);
    for (size_t i = 0; i < out.size(); ++i) out[i].push_back(DenseProduct(rounded[i], weights));
  }
  return out;
}

}  // namespace isofuse::reference::exact
