#pragma once

#include <array>

#include "backends/cpu/lowering/workspace.h"

namespace isofuse::cpu {

// The input of a product: normalised, and rounded in each way that its parts' formats need. It lies
// in the workspace's scratch, until the next product.
class ProductInput {
 public:
  ProductInput(const ops::Product& op, int tokens, const Workspace& space)
      : input_(op.input), space_(space) {
    for (const ops::Part& part : op.parts) {
      const Rounding rounding = RoundingFor(space.graph()[part.weights[0]].format);
      operands_[static_cast<size_t>(rounding)] = space.ProductOperand(rounding, tokens);
    }
  }

  // Fills `token` from `x`, which is row `source` of the op's input or part of it.
  void Stage(int token, int source, ConstRow x, int thread) const {
    if (const std::optional<ops::Norm>& norm = input_.norm) {
      const Row normalised = space_.TaskResults(thread, 1, static_cast<int>(x.size()))[0];
      Normalize(x, space_.RowOf(norm->squares, source), space_.Vector(norm->gain), norm->epsilon,
                normalised);
      x = normalised;
    }
    for (const Operand& operand : operands_) {
      if (operand.data != nullptr) RoundOperand(x, operand.TokenRange(token, 1));
    }
  }

  const Operand& For(const Weight& weight) const {
    return operands_[static_cast<size_t>(RoundingFor(weight.format))];
  }

 private:
  const ops::Prologue& input_;
  const Workspace& space_;
  std::array<Operand, kRoundings> operands_;
};

}  // namespace isofuse::cpu
