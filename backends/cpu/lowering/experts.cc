// Mixtures of experts. The slots of a step are sorted by expert, so that each expert's weights are
// read once. A task takes some of one expert's slots by some output columns through the whole
// depth; a slot's bits do not depend on which others are with it.
#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/lowering/kernels.h"
#include "backends/cpu/lowering/product_input.h"

namespace isofuse::cpu {
namespace {

constexpr int kExpertColumns = 64;

// A matrix with a row for each slot of `matrix`.
Matrix BySlot(const Matrix& matrix, int slots) {
  const int columns = matrix.columns / slots;
  return {matrix.data, matrix.rows * slots, columns, static_cast<size_t>(columns)};
}

// The input of a product, sorted by expert.
class Dispatcher {
 public:
  Dispatcher(const ops::Product& op, int depth, Workspace& space)
      : space_(space), input_(op, space[*op.experts].rows * space[*op.experts].columns, space) {
    const Matrix chosen = space[*op.experts];
    order_.resize(static_cast<size_t>(chosen.rows) * chosen.columns);
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int slot) { return chosen.data[slot]; });
    for (int i = 0; i < std::ssize(order_); ++i) {
      const auto expert = static_cast<int>(chosen.data[order_[i]]);
      if (groups_.empty() || groups_.back().expert != expert ||
          groups_.back().count == kTaskTokens) {
        groups_.push_back({expert, i, 0});
      }
      ++groups_.back().count;
    }

    const Matrix x = space[op.input.x];
    space.pool().Run(static_cast<int>(order_.size()), [&](int i, int thread) {
      const int row = order_[i] / chosen.columns;
      const int first = x.columns == depth ? 0 : order_[i] % chosen.columns * depth;
      input_.Stage(i, row, x[row].subspan(first, depth), thread);
    });
  }

  // Calls work(project) for each task. project(weights, take) multiplies by the task's expert and
  // calls take(stretch) for each slot, whose place is in `out`, which has a row for each slot.
  template <typename Work>
  void ForEachTask(const Matrix& out, Work work) const {
    const int across = CeilDiv(out.columns, kExpertColumns);
    space_.pool().Run(across * static_cast<int>(groups_.size()), [&](int task, int thread) {
      const Group& group = groups_[task / across];
      const int first = task % across * kExpertColumns;
      const Matrix sums =
          space_.TaskResults(thread, group.count, std::min(kExpertColumns, out.columns - first));
      const bool continued = (task + 1) % across != 0 && space_.pool().IsNext(task + 1, thread);
      work([&](const std::vector<WeightId>& weights, auto take) {
        const Weight& weight = space_.graph()[weights[group.expert]];
        DotProducts(input_.For(weight).TokenRange(group.first, group.count), weight, first, sums,
                    continued);
        for (int i = 0; i < group.count; ++i) {
          const int slot = order_[group.first + i];
          take(Stretch{sums[i], slot, first, out[slot].subspan(first, sums.columns), group.expert});
        }
      });
    });
  }

 private:
  struct Group {
    int expert;
    int first;  // In `order_`.
    int count;
  };

  Workspace& space_;
  ProductInput input_;
  std::vector<int> order_;  // Slots, numbered through all rows.
  std::vector<Group> groups_;
};

void Mix(const Matrix& slots, int row, ConstRow shares, Row out) {
  std::ranges::fill(out, 0.0f);
  const int count = static_cast<int>(shares.size());
  for (int slot = 0; slot < count; ++slot) AddScaled(slots[row * count + slot], shares[slot], out);
}

}  // namespace

void Run(const ops::Route& op, Workspace& space) {
  space.ForEachRow(op.experts, [&](int row) {
    const Row logits = space[op.logits][row];
    const Row shares = space[op.shares][row];
    space.Check(op.logits, row, logits);
    std::vector<int> ranking(logits.size());
    std::iota(ranking.begin(), ranking.end(), 0);
    // NaN has to rank somewhere. Last, it is chosen only when nothing else is left.
    const auto rank = [&](int i) {
      return std::pair(std::min(std::numeric_limits<float>::infinity(), -logits[i]), i);
    };
    std::ranges::partial_sort(ranking, ranking.begin() + std::ssize(shares), {}, rank);

    std::vector<float> weights(logits.begin(), logits.end());
    if (!op.among_chosen) Softmax(weights, weights);
    for (size_t slot = 0; slot < shares.size(); ++slot) {
      space[op.experts][row][slot] = static_cast<float>(ranking[slot]);
      shares[slot] = weights[ranking[slot]];
    }
    if (op.among_chosen) Softmax(shares, shares);
  });
}

void MultiplyByExperts(const ops::Product& op, Workspace& space) {
  const auto before_mix = [](const ops::Part& part) {
    const auto is_mix = [](const ops::Stage& stage) {
      return std::holds_alternative<ops::stage::Mix>(stage);
    };
    return std::span(part.stages.begin(), std::ranges::find_if(part.stages, is_mix));
  };
  const ops::Part& last = op.parts.back();
  const Weight& weight = space.graph()[last.weights[0]];
  const auto* mix = last.Find<ops::stage::Mix>();
  const Matrix out = space[*last.out];
  const int count = space[*op.experts].columns;
  const Matrix slots = mix ? space.SlotResults(out.rows * count, weight.rows) : BySlot(out, count);
  Dispatcher(op, weight.columns, space).ForEachTask(slots, [&](auto project) {
    for (const ops::Part& part : op.parts) {
      project(part.weights, [&](const Stretch& stretch) {
        FinishStretch(before_mix(part), stretch, op.input.x, space);
      });
    }
  });
  if (!mix) return;
  space.ForEachRow(*last.out, [&](int row) {
    Mix(slots, row, space[mix->shares][row], out[row]);
    FinishStretch(std::span(last.stages).subspan(before_mix(last).size() + 1),
                  {out[row], row, 0, out[row]}, op.input.x, space);
  });
}

void Run(const ops::ExpertRows& op, Workspace& space) {
  const Weight& table = space.graph()[op.table];
  space.ForEachRow(op.out, [&](int row) {
    for (size_t first = 0; const float expert : space[op.experts][row]) {
      table.DecodeRow(static_cast<int>(expert), space[op.out][row].subspan(first, table.columns));
      first += table.columns;
    }
  });
}

void Run(const ops::MixExperts& op, Workspace& space) {
  const Matrix slots = BySlot(space[op.x], space[op.shares].columns);
  space.ForEachRow(op.out,
                   [&](int row) { Mix(slots, row, space[op.shares][row], space[op.out][row]); });
}

}  // namespace isofuse::cpu
