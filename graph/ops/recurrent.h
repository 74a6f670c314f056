// Ops that carry a state from each token of a sequence to the next. `state` has recurrent rows, in
// the back end's own order, and is zero before position 0. Every back end walks the tokens one by
// one, in prefill too, so the bits do not depend on where runs begin.
#pragma once

#include <optional>

#include "graph/ops/product.h"

namespace isofuse::ops {

// out[t][c] = the sum over j of filters[c][j] * x[t - (taps - 1) + j][c], from j = 0 on. `filters`
// has a row for each column of `x`, and a column for each tap. The state is the last taps - 1 rows.
struct ShortConvolution {
  static constexpr int kMaxTaps = 4;

  auto Fields(auto visit) const {
    return visit(x, filters, Written(out), Written(state), activate);
  }

  ValueId x;
  WeightId filters;
  ValueId out;
  ValueId state;
  std::optional<stage::Activate> activate;  // Fused.
};

struct DeltaHeads {
  auto Fields(auto visit) const {
    return visit(Setting("key_heads", key_heads), Setting("value_heads", value_heads),
                 Setting("head_size", head_size), Setting("tiled", tiled), rates, bias);
  }

  constexpr int KeyHeadOf(int value_head) const {
    return tiled ? value_head % key_heads : value_head / (value_heads / key_heads);
  }

  int key_heads = 0;
  int value_heads = 0;
  int head_size = 0;
  bool tiled = false;
  WeightId rates;  // One number for each value head, as is `bias`.
  WeightId bias;
};

// A gated delta net. A row of `qkv` has the query heads, as many key heads, and the value heads;
// `alpha` and `beta` have a column for each of those. Each value head has a square state S:
//
//   q, k  = the head's own, over sqrt(the sum of its squares + kEpsilon)
//   decay = exp(rate * softplus(alpha + bias))
//   S     = decay S + k (v - decay S' k)' sigmoid(beta)
//   out   = S' q / sqrt(head size)
struct DeltaRule {
  static constexpr float kEpsilon = 1e-6f;

  auto Fields(auto visit) const {
    return visit(qkv, alpha, beta, heads, Written(out), Written(state));
  }

  ValueId qkv;
  ValueId alpha;
  ValueId beta;
  DeltaHeads heads;
  ValueId out;
  ValueId state;
};

}  // namespace isofuse::ops
