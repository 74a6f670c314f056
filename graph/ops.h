// The ops, as plain structs with named operands.
//
// Families emit only plain ops; the fields and ops marked "fused" are filled in by graph/fusion.
// Every activation is an f32 matrix, usually with a row for each token (see Rows in graph.h).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace isofuse {

enum class ValueId : int32_t {};
enum class WeightId : int32_t {};

// What an op touches. An absent optional operand is left out.
struct Operands {
  std::vector<ValueId> inputs;
  std::vector<WeightId> weights;
  std::vector<ValueId> outputs;
};

namespace ops {

// out = the row of `table` for each token of the step.
struct Embed {
  WeightId table;
  ValueId out;
  std::optional<ValueId> squares;  // Fused: as in Add.
};

// out = the row of `table` for each row's position.
struct EmbedPositions {
  WeightId table;
  ValueId out;
};

// out = the rows of `x` for which the step wants logits.
struct SelectOutputs {
  ValueId x;
  ValueId out;
};

// v * gain / sqrt(mean(v * v) + epsilon), for each group v of as many columns as `gain` has: the
// whole row, or one head.
struct Norm {
  WeightId gain;
  float epsilon;
  // Fused, whole rows only: partial sums of v * v from the op that wrote the row.
  std::optional<ValueId> squares;
};

// out = the terms, added left to right. A plain add has two.
struct Add {
  static constexpr size_t kMaxTerms = 8;

  std::vector<ValueId> terms;
  ValueId out;
  // Fused: the sum of squares of each piece of kSquaresPiece columns of `out`.
  std::optional<ValueId> squares;
  std::optional<Norm> last_norm;  // Fused: applies to the last term. Always has its squares.
};

// out = x + bias, in every row.
struct AddBias {
  ValueId x;
  WeightId bias;
  ValueId out;
};

// out = a * b, element by element.
struct Multiply {
  ValueId a;
  ValueId b;
  ValueId out;
};

// out = x * factor.
struct Scale {
  ValueId x;
  float factor;
  ValueId out;
};

enum class Activation : uint8_t {
  kSilu,       // x * sigmoid(x)
  kGelu,       // x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
  kExactGelu,  // x * (1 + erf(x / sqrt(2))) / 2
  kRelu,       // max(x, 0)
};

struct Activate {
  ValueId x;
  Activation activation;
  ValueId out;
};

// out = cap * tanh(x / cap).
struct SoftCap {
  ValueId x;
  float cap;
  ValueId out;
};

// Fused into a norm, whose rows are then those of sum = x + term.
struct Addition {
  ValueId term;
  ValueId sum;
};

struct RmsNorm {
  ValueId x;
  Norm norm;
  ValueId out;
  std::optional<Addition> addition;  // Whole rows only, and never with squares.
};

// out = d * gain / sqrt(mean(d * d) + epsilon) + bias, where d is a row less its mean.
struct LayerNorm {
  ValueId x;
  WeightId gain;
  WeightId bias;
  float epsilon;
  ValueId out;
  std::optional<Addition> addition;
};

// How a window moves along one axis of an image. Outside the image are zeros.
struct Sweep {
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
  ValueId x;
  Sweep down;
  Sweep across;
  ValueId out;
};

// What a product multiplies: x, or with the fused fields SelectOutputs(RmsNorm(x)).
struct ProductInput {
  ValueId x;
  std::optional<Norm> norm;   // Fused. Always has its squares.
  bool outputs_only = false;  // Fused.
};

// input * transpose(weight) + bias.
struct Projection {
  WeightId weight;
  std::optional<WeightId> bias;  // Fused.
};

// out = activation(projection(input)) + residual.
struct Product {
  ProductInput input;
  Projection projection;
  std::optional<ValueId> residual;  // Fused.
  ValueId out;
  std::optional<ValueId> squares;        // Fused: as in Add.
  std::optional<Activation> activation;  // Fused.
};

// Fused: out = activation(gate(input)) * up(input).
struct GatedProduct {
  ProductInput input;
  Projection gate;
  Projection up;
  ValueId out;
  Activation activation = Activation::kSilu;
};

// The four ops below spell a mixture of experts. A row has one slot for each expert that it uses,
// and the values between Route and MixExperts hold the slots' columns side by side.

// Fills the slots of `experts` with the numbers of the largest logits' columns, largest first and
// the lowest among equals. `shares` has their softmax, over all logits or over the chosen ones.
struct Route {
  ValueId logits;
  bool among_chosen;
  ValueId experts;
  ValueId shares;
};

// Each slot of out = input * transpose(the weight of the slot's expert). The input has either one
// part for each slot or one for all. The weights are alike in shape and format.
struct ExpertProduct {
  ProductInput input;
  std::vector<WeightId> weights;
  ValueId experts;
  ValueId out;
  // Fused: out = MixExperts(the slots, shares) + residual, with squares as in Add.
  std::optional<ValueId> shares;
  std::optional<ValueId> residual;  // Only with `shares`, as is `squares`.
  std::optional<ValueId> squares;
};

// Fused: GatedProduct with the weights of each slot's expert.
struct GatedExperts {
  ProductInput input;
  std::vector<WeightId> gates;
  std::vector<WeightId> ups;
  ValueId experts;
  ValueId out;
  Activation activation = Activation::kSilu;
};

// out = each slot of `x` times its share, added left to right.
struct MixExperts {
  ValueId x;
  ValueId shares;
  ValueId out;
};

// Which two columns of a head of size n form pair i.
enum class Pairing : uint8_t {
  kHalves,    // i and i + n / 2
  kAdjacent,  // 2 i and 2 i + 1
};

// Turns pair i of every head, (a, b), into (a cos - b sin, b cos + a sin). `table` is F32 with one
// row per position and as many columns as a head: cos and sin of pair 0, of pair 1, and so on.
struct Rotation {
  WeightId table;
  Pairing pairing;
};

struct Rope {
  ValueId x;
  Rotation rotation;
  ValueId out;
};

// Stores each row of `x`, rounded to f16 and clamped to its range, at its position.
//
// In a Q8_0 cache it is the scale of each 32 columns, max |x| / 127, that is rounded so. A code is
// x over that scale, rounded to the nearest integer (ties to even) and clamped to +-127.
struct CacheWrite {
  ValueId x;
  ValueId cache;
};

// Fused: queries = rope(norm(q(input))), and CacheWrite of rope(norm(k(input))) and of v(input).
struct QkvProduct {
  ProductInput input;
  Projection q;
  Projection k;
  Projection v;
  std::optional<Norm> q_norm;  // Per head. Both or neither.
  std::optional<Norm> k_norm;
  Rotation rotation;
  ValueId queries;
  ValueId key_cache;
  ValueId value_cache;
};

// The six ops below, Scale and SoftCap spell attention. Their rows hold, for each query head, one
// column per position of the cache. Query head h reads cache head h / (query heads / cache heads).
// A token reaches its sequence's cache up to its own position, and any row all of a fixed cache.

// out = query . key for the keys within reach, and 0 for the others.
struct AttentionScores {
  ValueId queries;
  ValueId key_cache;
  ValueId out;
};

// out = x - the head's slope * the distance between the row's position and the key's.
struct Alibi {
  ValueId x;
  WeightId slopes;
  ValueId out;
};

// out = x + mask, in each head. -infinity hides a key.
struct AddMask {
  ValueId x;
  ValueId mask;
  ValueId out;
};

// out = x up to the row's own position, and -infinity past it.
struct CausalMask {
  ValueId x;
  ValueId out;
  int window = 0;  // If not 0, only so many positions are kept, the row's own being the last.
};

// Over each group of `width` columns. A group that is all -infinity gives zeros.
struct Softmax {
  ValueId x;
  int width;
  ValueId out;
};

// out = the cached values within reach, weighted by `weights`.
struct AttentionValues {
  ValueId weights;
  ValueId value_cache;
  ValueId out;
};

// Fused: AttentionScores, Scale, SoftCap, Alibi, AddMask, CausalMask, Softmax and AttentionValues.
struct Attention {
  ValueId queries;
  ValueId key_cache;
  ValueId value_cache;
  float scale;
  ValueId out;
  int window = 0;      // The causal mask's.
  float soft_cap = 0;  // 0 for none.
  bool causal = true;  // If so, the cache has the queries' rows. If not, it is fixed.
  std::optional<WeightId> slopes;
  std::optional<ValueId> mask;
};

// Chooses a token from each row of `logits`, as the step asks (backends/contract/step.h).
struct Sample {
  ValueId logits;
};

}  // namespace ops

using Op =
    std::variant<ops::Embed, ops::SelectOutputs, ops::Add, ops::AddBias, ops::Multiply, ops::Scale,
                 ops::Activate, ops::RmsNorm, ops::Product, ops::GatedProduct, ops::Rope,
                 ops::CacheWrite, ops::QkvProduct, ops::AttentionScores, ops::CausalMask,
                 ops::Softmax, ops::AttentionValues, ops::Attention, ops::Sample, ops::SoftCap,
                 ops::Route, ops::ExpertProduct, ops::GatedExperts, ops::MixExperts, ops::LayerNorm,
                 ops::EmbedPositions, ops::Im2col, ops::Alibi, ops::AddMask>;

Operands OperandsOf(const Op& op);

// Such as "add", or "norm+product+residual" for an op with fused fields.
std::string NameOf(const Op& op);

}  // namespace isofuse
