#include "backends/vulkan/lowering.h"

#include <algorithm>
#include <variant>

#include "graph/arithmetic.h"

namespace isofuse::vulkan {

Region Lowering::RowScratch(const std::string& purpose, size_t row_bytes) {
  const size_t rows = std::max(plan.limits.tokens, plan.limits.outputs);
  return Take(resources.Scratch(purpose, RoundUp(rows, kRowsGrain) * row_bytes));
}

Region Lowering::Tables() { return Take(resources.Scratch("tables", mailbox.tables.bytes)); }

Region Lowering::Choices() { return Take(resources.Scratch("choices", mailbox.choices.bytes)); }

absl::StatusOr<std::vector<Launch>> Lowering::Run() && {
  op_name_ = "begin_step";
  const Kernel begin = {Shader::kBeginStep, static_cast<uint>(settings.row_subgroup)};
  const auto words = static_cast<uint>(shape.bytes() / sizeof(uint));
  Emit(
      begin, {CeilDiv(words, begin.threads)},
      BeginStepParams{mailbox.tables.address, Write(Tables()), Read(Choices()), words, shape.rows});

  for (const Op& op : graph.ops) {
    const Operands operands = OperandsOf(op);
    const ValueId sized = operands.outputs.empty() ? operands.inputs[0] : operands.outputs[0];
    if (RowsOf(sized) == 0) continue;
    op_name_ = NameOf(op);
    std::visit(
        [&]<typename T>(const T& typed) {
          if constexpr (Lowerable<T>) Lower(*this, typed);  // Supports has refused the others.
        },
        op);
    RETURN_IF_ERROR(status_);
  }
  RETURN_IF_ERROR(status_);
  return std::move(launches_);
}

}  // namespace isofuse::vulkan
