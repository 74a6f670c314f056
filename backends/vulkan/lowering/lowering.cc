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

uint Lowering::RowsOf(ValueId value) const {
  const Rows rows = graph.rows(value);
  if (rows.fixed > 0) return shape.fixed_rows ? rows.fixed : 0;
  return rows == Rows::kOutputs ? shape.outputs : shape.rows;
}

StepTables Lowering::TablesOf(ValueId value) {
  const int fixed = graph.rows(value).fixed;
  return fixed > 0 ? Take(resources.FixedTables(fixed)) : StepTables{shape, Tables()};
}

Region Lowering::Tables() { return Take(resources.Scratch("tables", mailbox.tables.bytes)); }

Region Lowering::Choices() { return Take(resources.Scratch("choices", mailbox.choices.bytes)); }

absl::StatusOr<std::vector<Launch>> Lowering::Run() && {
  op_name_ = "begin_step";
  const Kernel begin = {Shader::kBeginStep, static_cast<uint>(settings.row_subgroup)};
  const auto words = static_cast<uint>(shape.bytes() / sizeof(uint));
  if (words > 0) {
    Emit(begin, {CeilDiv(words, begin.threads)},
         BeginStepParams{mailbox.tables.address, Write(Tables()), Read(Choices()), words,
                         shape.rows});
  }

  for (const Op& op : graph.ops) {
    if (RowsOf(Graph::Domain(op)) == 0) continue;
    op_name_ = NameOf(op);
    std::visit([&](const auto& typed) { Lower(*this, typed); }, op);
    RETURN_IF_ERROR(status_);
  }
  RETURN_IF_ERROR(status_);
  return std::move(launches_);
}

}  // namespace isofuse::vulkan
