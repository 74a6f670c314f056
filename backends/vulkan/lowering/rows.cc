// The ops that work along rows.
#include <algorithm>

#include "backends/vulkan/lowering/lowering.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

constexpr uint kSpreadRuns = 4;
constexpr uint kIm2colRows = 8;

Kernel RowKernel(const Lowering& to, Shader shader) {
  return {shader, static_cast<uint>(to.settings.row_subgroup)};
}

void EmitLookUp(Lowering& to, const ops::Embed& op, bool by_position) {
  const Weight& table = to.graph[op.table];
  const PackedMatrix matrix = to.Take(to.resources.Matrix({{{op.table}}}));
  Kernel kernel = RowKernel(to, Shader::kEmbed);
  if (to.portable()) {
    kernel.shader = Shader::kPortableEmbed;
    kernel.strips = StripLayoutOf(table.format);
  } else {
    kernel.threads = std::max(kernel.subgroup, kTeam);
    kernel.layout = LayoutOf(table.format);
  }
  const uint columns = to.ColumnsOf(op.out);
  const uint thread_columns = to.portable() ? 1 : kPiece;
  to.Emit(kernel, {CeilDiv(columns, thread_columns * kernel.threads), to.RowsOf(op.out)},
          EmbedParams{matrix.tiles.address, to.TokenRows(op.out), to.Write(op.out),
                      to.Write(op.squares), static_cast<uint>(matrix.tile_bytes), columns,
                      by_position})
      .origin.weight_bytes = to.RowsOf(op.out) * table.row_bytes();
}

Axis AxisOf(const ops::Sweep& sweep) {
  return {static_cast<uint>(sweep.size),     static_cast<uint>(sweep.window),
          static_cast<uint>(sweep.stride),   static_cast<uint>(sweep.padding),
          static_cast<uint>(sweep.dilation), static_cast<uint>(sweep.steps())};
}

}  // namespace

uint NumberOf(ops::Activation activation) {
  switch (activation) {
    case ops::Activation::kSilu:
      return kSilu;
    case ops::Activation::kGelu:
      return kGelu;
    case ops::Activation::kExactGelu:
      return kExactGelu;
    case ops::Activation::kSigmoid:
      return kSigmoid;
    case ops::Activation::kClampedSilu:
      return kClampedSilu;
    case ops::Activation::kClampedPlusOne:
      return kClampedPlusOne;
    case ops::Activation::kRelu:
      break;
  }
  return kRelu;
}

void EmitElementwise(Lowering& to, ElementwiseParams params, ValueId out, const char* part) {
  params.result = to.Write(out);
  params.columns = to.ColumnsOf(out);
  const Kernel kernel = RowKernel(to, Shader::kElementwise);
  to.Emit(kernel, {CeilDiv(params.columns, kernel.threads), to.RowsOf(out)}, params, part);
}

void Lower(Lowering& to, const ops::SelectOutputs& op) {
  EmitElementwise(to, {.terms = {to.Read(op.x)}, .table = to.OutputRows(), .operation = kSelect},
                  op.out);
}

void Lower(Lowering& to, const ops::Columns& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.x)},
                   .operation = kColumns,
                   .count = to.ColumnsOf(op.x),
                   .window = static_cast<uint>(op.first)},
                  op.out);
}

void Lower(Lowering& to, const ops::ExpertRows& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.experts)},
                   .table = to.Floats(op.table),
                   .operation = kExpertRows,
                   .count = to.ColumnsOf(op.experts)},
                  op.out);
}

void Lower(Lowering& to, const ops::Add& op) {
  ElementwiseParams params = {
      .squares = to.Write(op.squares), .operation = kAdd, .factor = op.factor.value_or(1)};
  static_assert(std::size(params.terms) == ops::Add::kMaxTerms);
  for (const ValueId term : op.terms) params.terms[params.count++] = to.Read(term);
  if (op.last_norm) {
    params.table = to.Floats(op.last_norm->gain);
    params.norm_squares = to.Read(op.last_norm->squares);
    params.epsilon = op.last_norm->epsilon;
  }
  EmitElementwise(to, params, op.out);
}

void Lower(Lowering& to, const ops::AddBias& op) {
  EmitElementwise(
      to, {.terms = {to.Read(op.x)}, .table = to.Floats(op.bias), .operation = kAddBias}, op.out);
}

void Lower(Lowering& to, const ops::Multiply& op) {
  EmitElementwise(to, {.terms = {to.Read(op.a), to.Read(op.b)}, .operation = kMultiply}, op.out);
}

void Lower(Lowering& to, const ops::Scale& op) {
  EmitElementwise(to, {.terms = {to.Read(op.x)}, .operation = kScale, .factor = op.factor}, op.out);
}

void Lower(Lowering& to, const ops::Activate& op) {
  EmitElementwise(to, {.terms = {to.Read(op.x)}, .operation = NumberOf(op.activation)}, op.out);
}

void Lower(Lowering& to, const ops::CausalMask& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.x)},
                   .table = to.TokenRows(op.x),
                   .operation = kCausalMask,
                   .count = static_cast<uint>(to.graph.positions(op.x)),
                   .window = to.Window(op.window, op.x)},
                  op.out);
}

void Lower(Lowering& to, const ops::SoftCap& op) {
  EmitElementwise(to, {.terms = {to.Read(op.x)}, .operation = kSoftCap, .factor = op.cap}, op.out);
}

void Lower(Lowering& to, const ops::AddMask& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.x)},
                   .table = to.Read(op.mask),
                   .operation = kAddMask,
                   .count = to.ColumnsOf(op.mask)},
                  op.out);
}

void Lower(Lowering& to, const ops::Alibi& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.x), to.Floats(op.slopes)},
                   .table = to.TokenRows(op.x),
                   .operation = kAlibi,
                   .count = to.ColumnsOf(op.x) / to.graph[op.slopes].columns},
                  op.out);
}

void Lower(Lowering& to, const ops::Im2col& op) {
  const uint channels = to.ColumnsOf(op.x);
  const uint unit = channels % 4 == 0 ? 4 : 1;
  const uint rows = to.RowsOf(op.out);
  const Kernel kernel = {.shader = Shader::kIm2col,
                         .subgroup = static_cast<uint>(to.settings.im2col_subgroup),
                         .tiles = kIm2colRows,
                         .variant = unit == 4 ? kWholeQuads : 0};
  const uint threads = CeilDiv(rows, kernel.tiles) * (to.ColumnsOf(op.out) / unit);
  to.Emit(kernel, {CeilDiv(threads, kernel.threads)},
          Im2colParams{to.Read(op.x), to.Write(op.out), AxisOf(op.down), AxisOf(op.across),
                       channels / unit, rows});
}

void Lower(Lowering& to, const ops::MixExperts& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.x)},
                   .table = to.Read(op.shares),
                   .operation = kMix,
                   .count = to.ColumnsOf(op.shares)},
                  op.out);
}

void Lower(Lowering& to, const ops::Route& op) {
  to.Emit(RowKernel(to, Shader::kRoute), {1, to.RowsOf(op.logits)},
          RouteParams{to.Read(op.logits), to.Write(op.experts), to.Write(op.shares), to.Faults(),
                      to.ColumnsOf(op.logits), to.ColumnsOf(op.experts), op.among_chosen});
}

void Lower(Lowering& to, const ops::Embed& op) { EmitLookUp(to, op, false); }

void Lower(Lowering& to, const ops::EmbedPositions& op) {
  EmitLookUp(to, {op.table, op.out}, true);
}

RowSource SourceOf(Lowering& to, const ops::Prologue& input) {
  RowSource source = {.x = to.Read(input.x),
                      .outputs = input.outputs_only ? to.OutputRows() : 0,
                      .columns = to.ColumnsOf(input.x)};
  if (input.norm) {
    source.gain = to.Floats(input.norm->gain);
    source.squares = to.Read(input.norm->squares);
    source.epsilon = input.norm->epsilon;
  }
  return source;
}

void Lower(Lowering& to, const ops::RmsNorm& op) {
  if (!op.norm.squares) return LowerWithOwnSquares(to, op);
  const uint columns = to.ColumnsOf(op.x);
  Kernel kernel = RowKernel(to, Shader::kNormSpread);
  kernel.width = to.Unrolled(columns);
  kernel.tiles = kSpreadRuns;
  to.Emit(kernel, {CeilDiv(columns, kernel.tiles * kernel.threads), to.RowsOf(op.x)},
          NormParams{SourceOf(to, {op.x, op.norm}), to.Write(op.out)});
}

}  // namespace isofuse::vulkan
