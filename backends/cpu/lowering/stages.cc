// What becomes of a product's sums. Stages run in any order, and one without a case here does not
// compile.
#include <algorithm>
#include <variant>

#include "backends/cpu/lowering/kernels.h"

namespace isofuse::cpu {
namespace {

struct StageRunner {
  void operator()(const ops::stage::Bias& stage) const {
    const size_t columns = space.graph()[stage.bias].columns;
    Add(at.values, Own(space.Vector(stage.bias).subspan(at.expert * columns)), at.values);
  }
  void operator()(const ops::stage::Activate& stage) const {
    Activate(stage.activation, at.values, at.values);
  }
  void operator()(const ops::stage::Gate& /*stage*/) const {
    Multiply(at.out, at.values, at.values);
  }
  void operator()(const ops::stage::HeadNorm& stage) const {
    const ConstRow gain = space.Vector(stage.norm.gain);
    for (size_t first = 0; first < at.values.size(); first += gain.size()) {
      const Row head = at.values.subspan(first, gain.size());
      Normalize(head, {}, gain, stage.norm.epsilon, head);
    }
  }
  void operator()(const ops::stage::Rotate& stage) const {
    Rotate(space.graph(), stage.rotation, space.token(domain, at.row).position, at.values);
  }
  void operator()(const ops::stage::Mix& /*stage*/) const {}  // Needs all slots: see experts.cc.
  void operator()(const ops::stage::Residual& stage) const {
    const Matrix term = space[stage.term];
    if (at.row + kRowsAhead < term.rows) PrefetchRow(Own(term[at.row + kRowsAhead]));
    Add(at.values, Own(term[at.row]), at.values);
  }
  void operator()(const ops::stage::Squares& stage) const {
    const Row squares = space[stage.squares][at.row];
    SquaresByPiece(at.values, squares.subspan(at.first_column / kSquaresPiece,
                                              SquaresPieces(static_cast<int>(at.values.size()))));
  }
  void operator()(const ops::stage::Cache& stage) const {
    const int size = space.graph().cache(stage.cache).head_size;
    for (int first = 0; first < std::ssize(at.values); first += size) {
      space.Store(stage.cache, at.row, (at.first_column + first) / size,
                  at.values.subspan(first, size));
    }
  }

  ConstRow Own(ConstRow whole) const { return whole.subspan(at.first_column, at.values.size()); }

  const Stretch& at;
  ValueId domain;
  Workspace& space;
};

}  // namespace

void FinishStretch(std::span<const ops::Stage> stages, const Stretch& stretch, ValueId domain,
                   Workspace& space) {
  for (const ops::Stage& stage : stages) std::visit(StageRunner{stretch, domain, space}, stage);
  if (!stretch.out.empty() && stretch.out.data() != stretch.values.data()) {
    Copy(stretch.values, stretch.out);
  }
}

}  // namespace isofuse::cpu
