// The ops that work along rows.
#include <algorithm>

#include "backends/vulkan/lowering.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

constexpr uint kSpreadRuns = 4;
constexpr uint kLongestHead = 256;
constexpr uint kLongestShortRow = 512;
constexpr uint kMinStripTokens = 1024;

Kernel RowKernel(const Lowering& to, Shader shader) {
  return {shader, static_cast<uint>(to.settings.row_subgroup)};
}

void EmitLookUp(Lowering& to, const ops::Embed& op, bool by_position) {
  const Weight& table = to.graph[op.table];
  const PackedMatrix matrix = to.Take(to.resources.Matrix({{{op.table}}}));
  Kernel kernel = RowKernel(to, Shader::kEmbed);
  kernel.threads = std::max(kernel.subgroup, kTeam);
  kernel.layout = *LayoutOf(table.format);
  const uint columns = to.ColumnsOf(op.out);
  to.Emit(kernel, {CeilDiv(columns, kPiece * kernel.threads), to.shape.rows},
          EmbedParams{matrix.tiles.address, to.TokenRows(), to.Write(op.out), to.Write(op.squares),
                      static_cast<uint>(matrix.tile_bytes), columns, by_position})
      .bytes = to.shape.rows * table.row_bytes();
}

// Gives a team to each group of `width` columns, or a workgroup if they are more than `team_width`.
Kernel NormKernel(const Lowering& to, Shader shader, uint width, uint team_width) {
  Kernel kernel = RowKernel(to, shader);
  kernel.width = to.Unrolled(width);
  kernel.variant = width <= team_width ? kTeam : kernel.threads;
  return kernel;
}

}  // namespace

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

void Lower(Lowering& to, const ops::Add& op) {
  ElementwiseParams params = {.squares = to.Write(op.squares), .operation = kAdd};
  static_assert(std::size(params.terms) == ops::Add::kMaxTerms);
  for (const ValueId term : op.terms) params.terms[params.count++] = to.Read(term);
  if (op.last_norm) {
    params.table = to.Floats(op.last_norm->gain);
    params.norm_squares = to.Read(op.last_norm->squares);
    params.factor = op.last_norm->epsilon;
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
  const uint operation = op.activation == ops::Activation::kSilu ? kSilu : kGelu;
  EmitElementwise(to, {.terms = {to.Read(op.x)}, .operation = operation}, op.out);
}

void Lower(Lowering& to, const ops::CausalMask& op) {
  EmitElementwise(to,
                  {.terms = {to.Read(op.x)},
                   .table = to.TokenRows(),
                   .operation = kCausalMask,
                   .count = static_cast<uint>(to.graph.context),
                   .window = to.Window(op.window)},
                  op.out);
}

void Lower(Lowering& to, const ops::SoftCap& op) {
  EmitElementwise(to, {.terms = {to.Read(op.x)}, .operation = kSoftCap, .factor = op.cap}, op.out);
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
          RouteParams{to.Read(op.logits), to.Write(op.experts), to.Write(op.shares),
                      to.ColumnsOf(op.logits), to.ColumnsOf(op.experts), op.among_chosen});
}

void Lower(Lowering& to, const ops::Embed& op) { EmitLookUp(to, op, false); }

void Lower(Lowering& to, const ops::EmbedPositions& op) {
  EmitLookUp(to, {op.table, op.out}, true);
}

RowSource SourceOf(Lowering& to, const ops::ProductInput& input) {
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

void EmitSpreadNorm(Lowering& to, const NormParams& params, uint rows, const char* part) {
  Kernel kernel = RowKernel(to, Shader::kNormSpread);
  kernel.width = to.Unrolled(params.source.columns);
  kernel.tiles = kSpreadRuns;
  to.Emit(kernel, {CeilDiv(params.stride, kernel.tiles * kernel.threads), rows}, params, part);
}

void Lower(Lowering& to, const ops::RmsNorm& op) {
  const uint columns = to.ColumnsOf(op.x);
  const uint group = to.graph[op.norm.gain].columns;
  const NormParams params = {SourceOf(to, {op.x, op.norm}), to.Write(op.out), group, columns};
  if (op.norm.squares) return EmitSpreadNorm(to, params, to.RowsOf(op.x));
  const Kernel kernel = NormKernel(to, Shader::kNorm, group, kLongestHead);
  to.Emit(kernel, {CeilDiv(columns / group * kernel.variant, kernel.threads), to.RowsOf(op.x)},
          params);
}

void Lower(Lowering& to, const ops::LayerNorm& op) {
  const uint columns = to.ColumnsOf(op.x);
  const uint rows = to.RowsOf(op.x);
  const Kernel kernel = NormKernel(to, Shader::kLayerNorm, columns, kLongestShortRow);
  to.Emit(kernel, {CeilDiv(rows * kernel.variant, kernel.threads)},
          LayerNormParams{to.Read(op.x), op.addition ? to.Read(op.addition->term) : 0,
                          op.addition ? to.Write(op.addition->sum) : 0, to.Floats(op.gain),
                          to.Floats(op.bias), to.Write(op.out), rows, columns, op.epsilon});
}

void Lower(Lowering& to, const ops::Softmax& op) {
  const uint columns = to.ColumnsOf(op.x);
  const auto width = static_cast<uint>(op.width);
  to.Emit({Shader::kSoftmax, static_cast<uint>(to.settings.softmax_subgroup)},
          {columns / width, to.RowsOf(op.x)},
          SoftmaxParams{to.Read(op.x), to.Write(op.out), width, columns});
}

void Lower(Lowering& to, const ops::Sample& op) {
  const uint vocabulary = to.ColumnsOf(op.logits);
  const uint strip_tokens = std::max(kMinStripTokens, CeilDiv(vocabulary, kMaxStrips));
  const size_t most = to.plan.limits.outputs;
  const Region strips = to.Take(to.resources.Scratch("strips", most * kMaxStrips * 16));
  const Region candidates =
      to.Take(to.resources.Scratch("candidates", most * (vocabulary + 1) * sizeof(TokenId)));
  const auto emit = [&](uint phase, uint groups, const char* part) {
    to.Emit(
        {.shader = Shader::kSample,
         .subgroup = static_cast<uint>(to.settings.softmax_subgroup),
         .variant = phase},
        {groups, to.shape.outputs},
        SampleParams{to.Read(op.logits), to.OutputRows(), to.Write(strips), to.Write(candidates),
                     to.Write(to.Choices()), to.mailbox.choices.address, vocabulary, strip_tokens},
        part);
  };
  emit(kSummarise, CeilDiv(vocabulary, strip_tokens), "summarise");
  if (to.shape.draws) emit(kGather, CeilDiv(vocabulary, strip_tokens), "gather");
  emit(to.shape.draws ? kDraw : kChoose, 1, nullptr);
}

}  // namespace isofuse::vulkan
