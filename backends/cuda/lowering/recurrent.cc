#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

void OpLowering::Lower(const ops::ShortConvolution& op) {
  const Recurrence recurrence = RecurrenceOf(op.state);
  Emit(ShortConvolution(
           {.recurrence = recurrence,
            .longest_run = RowsOf(op.x) - recurrence.run_count + 1,
            .channels = graph_.columns(op.x),
            .taps = graph_[op.filters].columns,
            .x = Data(op.x),
            .filters = weights_.Floats(op.filters),
            .activation = op.activate ? Activation::Of(op.activate->activation) : Activation{},
            .out = Data(op.out)},
           hardware_),
       {.reads_state = true});
}

void OpLowering::Lower(const ops::DeltaRule& op) {
  Emit(DeltaRule({.recurrence = RecurrenceOf(op.state),
                  .heads = op.heads,
                  .qkv = Data(op.qkv),
                  .alpha = Data(op.alpha),
                  .beta = Data(op.beta),
                  .rates = weights_.Floats(op.heads.rates),
                  .bias = weights_.Floats(op.heads.bias),
                  .out = Data(op.out)},
                 hardware_),
       {.reads_state = true});
}

Recurrence OpLowering::RecurrenceOf(ValueId state) const {
  const StepTables tables = TablesOf(state);
  return {.run_count = step_.shape.groups[plan_.buffer(state).group].tiles,
          .runs = tables.tiles,
          .rows = tables.rows,
          .pages = tables.pages,
          .state = reinterpret_cast<float*>(PagesOf(state)),
          .page_floats = PageBytes(graph_[state].shape) / sizeof(float)};
}

}  // namespace isofuse::cuda
