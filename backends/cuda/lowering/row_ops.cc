// Ops that treat each row on its own, without a product.
#include <algorithm>

#include "backends/cuda/kernels/embed.h"
#include "backends/cuda/kernels/im2col.h"
#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/kernels/sampling.h"
#include "backends/cuda/kernels/softmax.h"
#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

void OpLowering::Lower(const ops::Embed& op) {
  Emit(Embed({.table = weights_.Matrix(MatrixRecipe::Single({op.table})),
              .tokens = step_.shape.rows,
              .rows = TablesOf(op.out).rows,
              .chosen = storage_.chosen,
              .out = Data(op.out),
              .squares = Data(op.squares)},
             hardware_));
}

void OpLowering::Lower(const ops::EmbedPositions& op) {
  Map(op.out, formulas::AtPosition{weights_.Floats(op.table)});
}

void OpLowering::Lower(const ops::SelectOutputs& op) {
  Map(op.out, formulas::Selected{Data(op.x)});
}

void OpLowering::Lower(const ops::Columns& op) {
  const float* x = Data(op.x);
  Map(op.out, formulas::Sliced{x ? x + op.first : nullptr, graph_.columns(op.x)});
}

void OpLowering::Lower(const ops::Add& op) {
  formulas::Sum sum = {static_cast<int>(op.terms.size())};
  std::ranges::transform(op.terms, sum.terms, [&](ValueId term) { return Data(term); });
  if (op.last_norm) {
    sum.gain = weights_.Floats(op.last_norm->gain);
    sum.last_squares = Data(op.last_norm->squares);
    sum.epsilon = op.last_norm->epsilon;
  }
  sum.factor = op.factor.value_or(1);
  Map(op.out, sum, op.squares);
}

void OpLowering::Lower(const ops::AddBias& op) {
  Map(op.out, formulas::Biased{Data(op.x), weights_.Floats(op.bias)});
}

void OpLowering::Lower(const ops::Multiply& op) {
  Map(op.out, formulas::Multiplied{Data(op.a), Data(op.b)});
}

void OpLowering::Lower(const ops::Scale& op) {
  Map(op.out, formulas::Scaled{Data(op.x), op.factor});
}

void OpLowering::Lower(const ops::Activate& op) {
  Map(op.out, formulas::Activated{Data(op.x), Activation::Of(op.activation)});
}

void OpLowering::Lower(const ops::SoftCap& op) {
  Map(op.out, formulas::Capped{Data(op.x), op.cap});
}

void OpLowering::NormaliseRows(const auto& op, const float* gain, const float* bias,
                               float epsilon) {
  const Groups rows = {RowsOf(op.x), graph_.columns(op.x), Data(op.x), Data(op.out)};
  LayerNormParams params = {rows, gain, bias, epsilon};
  if (op.addition) {
    params.term = Data(op.addition->term);
    params.sum = Data(op.addition->sum);
  }
  Emit(LayerNorm(params, hardware_));
}

void OpLowering::Lower(const ops::RmsNorm& op) {
  if (op.addition)
    return NormaliseRows(op, weights_.Floats(op.norm.gain), nullptr, op.norm.epsilon);
  const int width = graph_[op.norm.gain].columns;
  const Groups groups = {RowsOf(op.x) * (graph_.columns(op.x) / width), width, Data(op.x),
                         Data(op.out)};
  Emit(RmsNorm({groups, weights_.Floats(op.norm.gain), Data(op.norm.squares), op.norm.epsilon,
                Data(op.times)},
               hardware_));
}

void OpLowering::Lower(const ops::LayerNorm& op) {
  NormaliseRows(op, weights_.Floats(op.gain), weights_.Floats(op.bias), op.epsilon);
}

void OpLowering::Lower(const ops::Softmax& op) {
  const int groups = graph_.columns(op.x) / op.width;
  SoftmaxParams params = {{RowsOf(op.x) * groups, op.width, Data(op.x), Data(op.out)}};
  if (op.sinks)
    return Emit(SoftmaxWithSinks({params, weights_.Floats(*op.sinks), groups}, hardware_));
  // Taken in any case, as a step with fewer rows may be the one to need it.
  params.states = scratch_.Take<float2>(static_cast<size_t>(params.groups) * params.pieces());
  if (!SplitsRows(params, hardware_)) return Emit(SoftmaxOfWholeRows(params));
  Emit(SummarisePieces(params, hardware_), {"pieces"});
  Emit(SoftmaxOfPieces(params, hardware_));
}

void OpLowering::Lower(const ops::Im2col& op) {
  Emit(
      Im2col({Data(op.x), graph_.columns(op.x), op.down, op.across, RowsOf(op.out), Data(op.out)}));
}

void OpLowering::Lower(const ops::Sample& op) {
  const SamplingShape& shape = step_.shape.sampling;
  SamplingParams params = {.outputs = step_.shape.outputs,
                           .vocabulary = graph_.columns(op.logits),
                           .logits = Data(op.logits),
                           .rows = TablesOf(op.logits).outputs,
                           .adjustments = step_.adjustments,
                           .chosen = storage_.chosen,
                           .choices = step_.choices,
                           .alternatives = shape.alternatives ? step_.alternatives : nullptr,
                           .faults = TablesOf(op.logits).faults};
  const size_t outputs = params.outputs;
  params.summaries = scratch_.Take<ChunkSummary>(outputs * params.chunks());
  params.tallies = scratch_.Take<Tally>(outputs * kMaxSpreadRounds);
  Emit(SummariseLogits(params, hardware_), {"summary"});
  for (; params.rounds < shape.spread_rounds; ++params.rounds) {
    Emit(TallyRound(params, hardware_), {"round"});
  }
  Emit(ChooseTokens(params));
}

}  // namespace isofuse::cuda
