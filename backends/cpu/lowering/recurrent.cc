// Recurrent ops. A task takes some of one run's state through all its tokens.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backends/common/portable.h"
#include "backends/cpu/kernels/recurrence.h"
#include "backends/cpu/lowering/kernels.h"

namespace isofuse::cpu {
namespace {

constexpr int kTaskChannels = 256;

// A state is `parts` stretches of `size` floats, of which the last may be shorter. Calls
// advance(stretch, part, row) for each token in turn, and keeps the checkpoints.
template <typename Advance>
void Walk(ValueId state, int size, Workspace& space, Advance advance) {
  const int columns = space.graph().columns(state);
  const int parts = CeilDiv(columns, size);
  const std::vector<TokenRun>& runs = space.step().runs;
  space.pool().Run(parts * static_cast<int>(runs.size()), [&](int task, int /*thread*/) {
    const TokenRun& run = runs[task / parts];
    const int part = task % parts;
    int row = 0;
    for (const TokenRun& earlier : std::span(runs).first(task / parts))
      row += std::ssize(earlier.tokens);
    const auto part_of = [&](float* page) {
      return page ? Row(page, columns)
                        .subspan(static_cast<size_t>(part) * size,
                                 std::min(size, columns - part * size))
                  : Row();
    };
    const auto kept_after = [&](int position) {
      return part_of(space.state().Checkpoint(state, run, position / kPageTokens));
    };
    const auto copy = [](ConstRow from, Row to) {
      if (!to.empty() && to.data() != from.data()) std::ranges::copy(from, to.begin());
    };

    const int end = run.first_position + static_cast<int>(run.tokens.size());
    const Row own = kept_after(end - 1);
    if (run.first_position == 0) {
      std::ranges::fill(own, 0.0f);
    } else {
      copy(kept_after(run.first_position - 1), own);
    }
    for (int position = run.first_position; position < end; ++position) {
      advance(own, part, row++);
      if ((position + 1) % kPageTokens == 0) copy(own, kept_after(position));
      copy(own, part_of(space.state().Checkpoint(state, run.TrailAt(position))));
    }
  });
}

void ToLength(ConstRow x, float length, Row out) {
  Scale(x, length * portable::InverseRoot(SumOfSquares(x) + ops::DeltaRule::kEpsilon), out);
}

}  // namespace

// A task's state is its channels' earlier inputs, token after token, the oldest first.
void Run(const ops::ShortConvolution& op, Workspace& space) {
  const ConstRow filters = space.Vector(op.filters);
  const size_t channels = space.graph()[op.filters].rows;
  const size_t kept = space.graph()[op.filters].columns - 1;
  Walk(op.state, kTaskChannels * static_cast<int>(kept), space,
       [&](Row state, size_t part, int row) {
         const size_t first = part * kTaskChannels;
         const size_t count = state.size() / kept;
         const ConstRow x = space[op.x][row].subspan(first, count);
         std::array<float, kTaskChannels> room{};
         const Row sums = Row(room).first(count);
         for (size_t tap = 0; tap <= kept; ++tap) {
           const ConstRow input = tap < kept ? state.subspan(tap * count, count) : x;
           AddProducts(filters.subspan(tap * channels + first, count), input, sums);
           if (tap > 0) Copy(input, state.subspan((tap - 1) * count, count));
         }
         if (op.activate) Activate(op.activate->activation, sums, sums);
         Copy(sums, space[op.out][row].subspan(first, count));
       });
}

void Run(const ops::DeltaRule& op, Workspace& space) {
  const ops::DeltaHeads& heads = op.heads;
  const size_t size = heads.head_size;
  Walk(op.state, heads.head_size * heads.head_size, space, [&](Row state, int head, int row) {
    const auto head_at = [&](size_t index) {
      return space[op.qkv][row].subspan(index * size, size);
    };
    std::vector<float> scratch(2 * size);
    const Row query = Row(scratch).first(size);
    const Row key = Row(scratch).last(size);
    ToLength(head_at(heads.KeyHeadOf(head)), 1 / std::sqrt(static_cast<float>(size)), query);
    ToLength(head_at(heads.key_heads + heads.KeyHeadOf(head)), 1, key);
    const float alpha = space[op.alpha][row][head] + space.Vector(heads.bias)[head];
    const float beta = space[op.beta][row][head];
    const float rate = space.Vector(heads.rates)[head];
    // NaN if any of them is not finite.
    const float decay = portable::Exp(rate * portable::Softplus(alpha)) + 0 * (rate + alpha + beta);
    AdvanceDeltaRule(
        {query, key, head_at(2 * heads.key_heads + head), decay, portable::Gated(1, beta)}, state,
        space[op.out][row].subspan(head * size, size));
  });
}

}  // namespace isofuse::cpu
