#include "backends/vulkan/lowering/lowering.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

Recurrence RecurrenceOf(Lowering& to, ValueId state) {
  const Address tables = to.Read(to.TablesOf(state).region);
  return {.runs = tables + to.shape.runs_offset(),
          .rows = to.TokenRows(state),
          .pages = tables + to.shape.pages_offset(),
          .state = to.Write(state),
          .page_bytes = static_cast<uint>(PageBytes(to.graph[state].shape))};
}

}  // namespace

void Lower(Lowering& to, const ops::ShortConvolution& op) {
  const Kernel kernel = {.shader = Shader::kShortConvolution,
                         .subgroup = static_cast<uint>(to.settings.row_subgroup),
                         .width = static_cast<uint>(to.graph[op.filters].columns),
                         .variant = op.activate ? NumberOf(op.activate->activation) : 0};
  const uint channels = to.ColumnsOf(op.x);
  const uint longest_run = to.RowsOf(op.x) - to.shape.runs + 1;
  to.Emit(kernel,
          {CeilDiv(channels, kernel.threads), to.shape.runs, CeilDiv(longest_run, kPageKeys)},
          ConvolutionParams{RecurrenceOf(to, op.state), to.Read(op.x), to.Floats(op.filters),
                            to.Write(op.out), channels})
      .origin.reads_state = true;
}

void Lower(Lowering& to, const ops::DeltaRule& op) {
  const ops::DeltaHeads& heads = op.heads;
  const auto subgroup = static_cast<uint>(to.settings.row_subgroup);
  const Kernel kernel = to.portable() ? Kernel{Shader::kPortableDeltaRule, subgroup, kDeltaHeadSize}
                                      : Kernel{Shader::kDeltaRule, subgroup};
  const uint group_columns = to.portable() ? kDeltaHeadSize : kDeltaColumns;
  Launch& launch =
      to.Emit(kernel, {to.ColumnsOf(op.out) / group_columns, to.shape.runs},
              DeltaParams{RecurrenceOf(to, op.state), to.Read(op.qkv), to.Read(op.alpha),
                          to.Read(op.beta), to.Floats(heads.rates), to.Floats(heads.bias),
                          to.Write(op.out), static_cast<uint>(heads.key_heads),
                          static_cast<uint>(heads.value_heads), heads.tiled});
  launch.origin.reads_state = true;
  launch.flops = 8.0 * to.RowsOf(op.out) * to.ColumnsOf(op.state);
}

}  // namespace isofuse::vulkan
