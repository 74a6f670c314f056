// Recurrent ops, written to be obvious. A task takes some of one run's state through all its
// tokens.
#include <algorithm>
#include <cmath>
#include <vector>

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
  float squares = 0;
  for (const float number : x) squares += number * number;
  Scale(x, length / std::sqrt(squares + ops::DeltaRule::kEpsilon), out);
}

float Softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

}  // namespace

// A channel's earlier inputs lie together, the oldest first.
void Run(const ops::ShortConvolution& op, Workspace& space) {
  const ConstRow filters = space.Vector(op.filters);
  const size_t kept = space.graph()[op.filters].columns - 1;
  Walk(op.state, kTaskChannels * static_cast<int>(kept), space,
       [&](Row state, size_t part, int row) {
         const size_t first = part * kTaskChannels;
         const Row out = space[op.out][row].subspan(first, state.size() / kept);
         const ConstRow x = space[op.x][row].subspan(first);
         for (size_t channel = 0; channel < out.size(); ++channel) {
           const float* taps = &filters[(first + channel) * (kept + 1)];
           float* earlier = &state[channel * kept];
           float sum = 0;
           for (size_t tap = 0; tap < kept; ++tap) {
             sum += taps[tap] * earlier[tap];
             earlier[tap] = tap + 1 < kept ? earlier[tap + 1] : x[channel];
           }
           out[channel] = sum + taps[kept] * x[channel];
         }
         if (op.activate) Activate(op.activate->activation, out, out);
       });
}

// A head's state has a row for each column of its key.
void Run(const ops::DeltaRule& op, Workspace& space) {
  const ops::DeltaHeads& heads = op.heads;
  const size_t size = heads.head_size;
  Walk(op.state, heads.head_size * heads.head_size, space, [&](Row state, int head, int row) {
    const auto head_at = [&](size_t index) {
      return space[op.qkv][row].subspan(index * size, size);
    };
    std::vector<float> scratch(3 * size);
    const Row query = Row(scratch).first(size);
    const Row key = Row(scratch).subspan(size, size);
    const Row change = Row(scratch).last(size);
    ToLength(head_at(heads.KeyHeadOf(head)), 1 / std::sqrt(static_cast<float>(size)), query);
    ToLength(head_at(heads.key_heads + heads.KeyHeadOf(head)), 1, key);
    const float alpha = space[op.alpha][row][head] + space.Vector(heads.bias)[head];
    const float beta = space[op.beta][row][head];
    const float rate = space.Vector(heads.rates)[head];
    // NaN if any of them is not finite.
    const float decay = std::exp(rate * Softplus(alpha)) + 0 * (rate + alpha + beta);

    std::ranges::copy(head_at(2 * heads.key_heads + head), change.begin());
    Scale(state, decay, state);
    for (size_t i = 0; i < size; ++i) AddScaled(state.subspan(i * size, size), -key[i], change);
    Scale(change, 1 / (1 + std::exp(-beta)), change);
    const Row out = space[op.out][row].subspan(head * size, size);
    std::ranges::fill(out, 0.0f);
    for (size_t i = 0; i < size; ++i) {
      AddScaled(change, key[i], state.subspan(i * size, size));
      AddScaled(state.subspan(i * size, size), query[i], out);
    }
  });
}

}  // namespace isofuse::cpu
