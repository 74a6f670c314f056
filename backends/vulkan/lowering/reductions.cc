// Norms and softmax, which reduce a row and then rewrite it. How many threads a row gets
// depends on how many rows there are, and changes no bit.
#include <algorithm>
#include <bit>
#include <optional>

#include "backends/vulkan/lowering/lowering.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

constexpr uint kGroupTeams = 8;
// 64 registers of a thread.
constexpr uint kMaxHeldQuads = 16;
// Small groups spread the pieces of a lone row over many multiprocessors.
constexpr uint kSplitTeams = 2;
constexpr uint kLongestHead = 256;

bool AreMany(const Lowering& to, uint rows) {
  return rows >= static_cast<uint>(to.settings.many_rows);
}

// Without a bias it is an RMS norm.
void EmitLayerNorm(Lowering& to, const auto& op, WeightId gain, std::optional<WeightId> bias,
                   float epsilon) {
  const uint columns = to.ColumnsOf(op.x);
  const uint rows = to.RowsOf(op.x);
  const uint quads = CeilDiv(columns, 4u);
  const bool by_team = quads <= kTeam || (quads <= kGroupTeams * kTeam && AreMany(to, rows));
  const uint teams = by_team ? 1 : kGroupTeams;
  const uint thread_quads = CeilDiv(quads, teams * kTeam);
  const bool rereads = thread_quads > kMaxHeldQuads;
  to.Emit({.shader = Shader::kLayerNorm,
           .subgroup = static_cast<uint>(to.settings.row_subgroup),
           .threads = kGroupTeams * kTeam,
           .width = to.Unrolled(columns),
           .tiles = rereads ? kMaxHeldQuads / 4 : thread_quads,
           .tokens = teams,
           .variant = (columns % 4 == 0 ? kWholeQuads : 0) | (op.addition ? kWithTerm : 0) |
                      (rereads ? kRereads : 0) | (bias ? 0 : kUncentred)},
          {CeilDiv(rows, kGroupTeams / teams)},
          LayerNormParams{to.Read(op.x), op.addition ? to.Read(op.addition->term) : 0,
                          op.addition ? to.Write(op.addition->sum) : 0, to.Floats(gain),
                          bias ? to.Floats(*bias) : 0, to.Write(op.out), rows, columns,
                          1 / static_cast<float>(columns), epsilon});
}

// For the shaders of portable/row_sum.glsl.
void EmitChained(Lowering& to, Kernel kernel, uint width, const auto& params) {
  const bool by_chains =
      width <= kLongestHead || (width <= 4 * kLongestHead && AreMany(to, params.rows));
  kernel.threads = by_chains ? std::max(2 * kTeam, kernel.subgroup) : kernel.threads;
  kernel.tokens = by_chains ? kChains : kernel.threads;
  kernel.tiles = to.settings.unroll ? 8 : 1;
  to.Emit(kernel, {CeilDiv(params.rows, kernel.threads / kernel.tokens)}, params);
}

// `params` has the bias or the multiplier.
void EmitPortableNorm(Lowering& to, const auto& op, WeightId gain, PortableNormParams params) {
  params.x = to.Read(op.x);
  params.term = op.addition ? to.Read(op.addition->term) : 0;
  params.sum = op.addition ? to.Write(op.addition->sum) : 0;
  params.gain = to.Floats(gain);
  params.result = to.Write(op.out);
  params.columns = to.graph[gain].columns;
  params.rows = to.RowsOf(op.x) * (to.ColumnsOf(op.x) / params.columns);
  params.inverse_columns = 1 / static_cast<float>(params.columns);
  EmitChained(to, {Shader::kPortableNorm, static_cast<uint>(to.settings.row_subgroup)},
              params.columns, params);
}

}  // namespace

void Lower(Lowering& to, const ops::LayerNorm& op) {
  if (!to.portable()) return EmitLayerNorm(to, op, op.gain, op.bias, op.epsilon);
  EmitPortableNorm(to, op, op.gain, {.bias = to.Floats(op.bias), .epsilon = op.epsilon});
}

void LowerWithOwnSquares(Lowering& to, const ops::RmsNorm& op) {
  if (to.portable()) {
    return EmitPortableNorm(to, op, op.norm.gain,
                            {.times = to.Read(op.times), .epsilon = op.norm.epsilon});
  }
  if (op.addition) return EmitLayerNorm(to, op, op.norm.gain, std::nullopt, op.norm.epsilon);
  const uint group = to.graph[op.norm.gain].columns;
  Kernel kernel = {.shader = Shader::kNorm,
                   .subgroup = static_cast<uint>(to.settings.row_subgroup),
                   .width = to.Unrolled(group)};
  kernel.variant = group <= kLongestHead ? kTeam : kernel.threads;
  to.Emit(kernel,
          {CeilDiv(to.ColumnsOf(op.x) / group * kernel.variant, kernel.threads), to.RowsOf(op.x)},
          NormParams{SourceOf(to, {op.x, op.norm}), to.Write(op.out), to.Read(op.times), group});
}

void Lower(Lowering& to, const ops::Softmax& op) {
  const auto width = static_cast<uint>(op.width);
  const uint groups = to.ColumnsOf(op.x) / width;
  const uint rows = to.RowsOf(op.x) * groups;
  if (op.sinks || to.portable()) {
    const auto subgroup = static_cast<uint>(to.settings.softmax_subgroup);
    const SinkSoftmaxParams params = {
        to.Read(op.x), op.sinks ? to.Floats(*op.sinks) : 0, to.Write(op.out), groups, width, rows};
    if (to.portable()) return EmitChained(to, {Shader::kPortableSoftmax, subgroup}, width, params);
    to.Emit({Shader::kSoftmaxSinks, subgroup}, {groups, to.RowsOf(op.x)}, params);
    return;
  }
  const uint pieces = CeilDiv(width, kSoftmaxPiece);
  const uint most_skew = width % 4 == 0 ? 0 : 3;
  Kernel kernel = {.shader = Shader::kSoftmax,
                   .subgroup = static_cast<uint>(to.settings.softmax_subgroup),
                   .threads = kGroupTeams * kTeam,
                   .tiles = CeilDiv(std::min(width, kSoftmaxPiece) + most_skew, 4 * kTeam)};
  const bool long_rows = pieces > kGroupTeams;
  const Region states =
      long_rows ? to.RowScratch("softmax", op.x, 2 * sizeof(float) * groups * pieces) : Region{};

  if (!long_rows || (pieces <= kMaxRowPieces && AreMany(to, rows))) {
    kernel.tokens = std::min(std::bit_ceil(pieces), kGroupTeams);
    to.Emit(kernel, {CeilDiv(rows, kGroupTeams / kernel.tokens)},
            SoftmaxParams{to.Read(op.x), 0, to.Write(op.out), rows, width});
    return;
  }
  kernel.threads = std::max(kSplitTeams * kTeam, kernel.subgroup);
  const Grid grid = {CeilDiv(pieces * kTeam, kernel.threads), rows};
  kernel.variant = kPieceStates;
  to.Emit(kernel, grid, SoftmaxParams{to.Read(op.x), to.Write(states), 0, rows, width}, "pieces");
  kernel.variant = kPieceResults;
  to.Emit(kernel, grid,
          SoftmaxParams{to.Read(op.x), to.Read(states), to.Write(op.out), rows, width});
}

}  // namespace isofuse::vulkan
