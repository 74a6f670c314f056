#include "backends/vulkan/lowering/lowering.h"

#include <algorithm>
#include <variant>

#include "graph/arithmetic.h"

namespace isofuse::vulkan {

Region Lowering::RowScratch(const std::string& purpose, ValueId like, size_t row_bytes) {
  const int fixed = graph.rows(like).fixed;
  const size_t rows = fixed > 0 ? fixed : std::max(plan.limits.tokens, plan.limits.outputs);
  return Take(resources.Scratch(purpose, RoundUp(rows, kRowsGrain) * row_bytes));
}

StepTables Lowering::TablesOf(ValueId value) {
  const int fixed = graph.rows(value).fixed;
  if (fixed == 0 || graph[value].shape.is_state()) return {shape, Tables()};
  return Take(resources.FixedTables(fixed));
}

Address Lowering::TokenRows(ValueId value) {
  const StepTables tables = TablesOf(value);
  return Read(tables.region) + tables.shape.rows_offset(FlatGroupFor(plan, *op_, value));
}

Region Lowering::Tables() { return Take(resources.Scratch("tables", mailbox.tables.bytes)); }

Region Lowering::Choices() { return Take(resources.Scratch("choices", mailbox.choices.bytes)); }

Region Lowering::Adjustments() {
  const Region room = Take(resources.Scratch("adjustments", AdjustmentRoom(plan)));
  return shape.adjustment_bytes <= room.bytes ? room : mailbox.adjustments;
}

absl::StatusOr<std::vector<Launch>> Lowering::Run() && {
  const Kernel begin = {Shader::kBeginStep, static_cast<uint>(settings.row_subgroup)};
  const auto words = static_cast<uint>(shape.bytes() / sizeof(uint));
  const bool resumes = shape.part == StepPart::kFromSampling;
  if (resumes && shape.adjustment_bytes <= AdjustmentRoom(plan)) {
    const auto sent = static_cast<uint>(shape.adjustment_bytes / sizeof(uint));
    Emit(begin, {CeilDiv(sent, begin.threads)},
         BeginStepParams{mailbox.adjustments.address, Write(Adjustments()), 0, sent, 0},
         "adjustments");
  }
  if (!resumes && words > 0) {
    Emit(begin, {CeilDiv(words, begin.threads)},
         BeginStepParams{mailbox.tables.address, Write(Tables()), Read(Choices()), words,
                         static_cast<uint>(shape.size.rows)},
         "begin_step");
  }

  for (const Op& op : OpsOf(graph, shape.size, shape.part)) {
    if (RowsOf(Graph::Domain(op)) == 0) continue;
    op_ = &op;
    std::visit([&](const auto& typed) { Lower(*this, typed); }, op);
    RETURN_IF_ERROR(status_);
  }
  RETURN_IF_ERROR(status_);
  return std::move(launches_);
}

}  // namespace isofuse::vulkan
