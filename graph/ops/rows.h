// Ops that treat each row by itself, without a product.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/ops/fields.h"

namespace isofuse::ops {

// out = the row of `table` for each token of the step.
struct Embed {
  auto Fields(auto visit) const { return visit(table, Written(out), Written(squares)); }

  WeightId table;
  ValueId out;
  std::optional<ValueId> squares;  // Fused: as in Add.
};

// out = the row of `table` for each row's position.
struct EmbedPositions {
  auto Fields(auto visit) const { return visit(table, Written(out)); }

  WeightId table;
  ValueId out;
};

// out = the rows of `x` for which the step wants logits.
struct SelectOutputs {
  auto Fields(auto visit) const { return visit(x, Written(out)); }

  ValueId x;
  ValueId out;
};

// out = as many columns of `x` as it has, from `first` on.
struct Columns {
  auto Fields(auto visit) const { return visit(x, Setting("first", first), Written(out)); }

  ValueId x;
  int first;
  ValueId out;
};

// v * gain / sqrt(mean(v * v) + epsilon), for each group v of as many columns as `gain` has: the
// whole row, or one head.
struct Norm {
  auto Fields(auto visit) const { return visit(gain, Setting("epsilon", epsilon), squares); }

  WeightId gain;
  float epsilon;
  // Fused, whole rows only: partial sums of v * v from the op that wrote the row.
  std::optional<ValueId> squares;
};

// out = the terms, added left to right. A plain add has two.
struct Add {
  auto Fields(auto visit) const {
    return visit(terms, Written(out), Written(squares), last_norm, Setting("factor", factor));
  }

  static constexpr size_t kMaxTerms = 8;

  std::vector<ValueId> terms;
  ValueId out;
  // Fused: the sum of squares of each piece of kSquaresPiece columns of `out`.
  std::optional<ValueId> squares;
  std::optional<Norm> last_norm;  // Fused: applies to the last term. Always has its squares.
  std::optional<float> factor;    // Fused: a Scale of the sum.
};

// out = x + bias, in every row.
struct AddBias {
  auto Fields(auto visit) const { return visit(x, bias, Written(out)); }

  ValueId x;
  WeightId bias;
  ValueId out;
};

// out = a * b, element by element.
struct Multiply {
  auto Fields(auto visit) const { return visit(a, b, Written(out)); }

  ValueId a;
  ValueId b;
  ValueId out;
};

// out = x * factor.
struct Scale {
  auto Fields(auto visit) const { return visit(x, Setting("factor", factor), Written(out)); }

  ValueId x;
  float factor;
  ValueId out;
};

// None but kRelu makes a finite number of one that is not.
enum class Activation : uint8_t {
  kSilu,            // x * sigmoid(x)
  kGelu,            // x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
  kExactGelu,       // x * (1 + erf(x / sqrt(2))) / 2
  kRelu,            // max(x, 0)
  kSigmoid,         // 1 / (1 + exp(-x))
  kClampedSilu,     // m * sigmoid(1.702 m), where m = min(x, kClamp)
  kClampedPlusOne,  // clamp(x, -kClamp, kClamp) + 1
};

inline constexpr float kClamp = 7;

struct Activate {
  auto Fields(auto visit) const {
    return visit(x, Setting("activation", activation), Written(out));
  }

  ValueId x;
  Activation activation;
  ValueId out;
};

// out = cap * tanh(x / cap), or x if that is not finite.
struct SoftCap {
  auto Fields(auto visit) const { return visit(x, Setting("cap", cap), Written(out)); }

  ValueId x;
  float cap;
  ValueId out;
};

// Fused into a norm, whose rows are then those of sum = x + term.
struct Addition {
  auto Fields(auto visit) const { return visit(term, Written(sum)); }

  ValueId term;
  ValueId sum;
};

struct RmsNorm {
  auto Fields(auto visit) const { return visit(x, norm, Written(out), addition, times); }

  ValueId x;
  Norm norm;
  ValueId out;
  std::optional<Addition> addition;  // Whole rows only, and never with squares.
  std::optional<ValueId> times;      // Fused: a Multiply of the result. With neither of those.
};

// out = d * gain / sqrt(mean(d * d) + epsilon) + bias, where d is a row less its mean.
struct LayerNorm {
  auto Fields(auto visit) const {
    return visit(x, gain, bias, Setting("epsilon", epsilon), Written(out), addition);
  }

  ValueId x;
  WeightId gain;
  WeightId bias;
  float epsilon;
  ValueId out;
  std::optional<Addition> addition;
};

// How a window moves along one axis of an image. Outside the image are zeros.
struct Sweep {
  auto Fields(auto visit) const {
    return visit(Setting("size", size), Setting("window", window), Setting("stride", stride),
                 Setting("padding", padding), Setting("dilation", dilation));
  }

  // Where tap `tap` of the window lies after `step` steps.
  constexpr int Place(int step, int tap) const { return step * stride + tap * dilation - padding; }
  constexpr int steps() const { return (size - 1 + padding - Place(0, window - 1)) / stride + 1; }

  int size = 1;
  int window = 1;
  int stride = 1;
  int padding = 0;
  int dilation = 1;
};

// The fixed rows of `x` are the pixels of some images, line after line, and its columns their
// channels. `out` has a row for each place of the window, in the same order, which holds the pixels
// under it side by side. A signal is an image of one line.
struct Im2col {
  auto Fields(auto visit) const { return visit(x, down, across, Written(out)); }

  ValueId x;
  Sweep down;
  Sweep across;
  ValueId out;
};

// Which two columns of a head of size n form pair i.
enum class Pairing : uint8_t {
  kHalves,    // i and i + n / 2
  kAdjacent,  // 2 i and 2 i + 1
};

// Turns pair i of every head, (a, b), into (a cos - b sin, b cos + a sin). `table` is F32 with one
// row per position: cos and sin of pair 0, of pair 1, and so on.
struct Rotation {
  auto Fields(auto visit) const {
    return visit(table, Setting("pairing", pairing), Setting("repeats", repeats));
  }

  WeightId table;
  Pairing pairing;
  int repeats = 0;  // A head has this many pairs more, which turn as the table's last does.
};

struct Rope {
  auto Fields(auto visit) const { return visit(x, rotation, Written(out)); }

  ValueId x;
  Rotation rotation;
  ValueId out;
};

// Chooses a token from each row of `logits`, as the step asks (backends/contract/step.h).
struct Sample {
  auto Fields(auto visit) const { return visit(logits); }

  ValueId logits;
};

}  // namespace isofuse::ops
