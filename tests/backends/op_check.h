// The one check that every graph of the op suite goes through.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/contract/backend.h"
#include "tests/backends/test_graph.h"

namespace isofuse::testing {

// Relative L2 error of a row. GPUs round the operands of products, attention and embeddings to f16.
inline constexpr double kF32Tolerance = 1e-5;
inline constexpr double kF16Tolerance = 2e-3;

// One number of a graph's input.
struct InputCell {
  int input;  // Counting in the order in which the graph declares them.
  int position;
  int column;
  float normal;  // A seeded draw from the standard normal distribution.
};

struct OpCheck {
  std::vector<std::string> rules;  // Those that must fire.
  double tolerance = kF16Tolerance;
  std::vector<int> lengths = {262, 1, 37};  // Of the sequences. None, for fixed rows alone.
  std::function<float(const InputCell&)> fill = [](const InputCell& cell) { return cell.normal; };
};

// Runs the graph over some sequences, unfused and fused, and requires that
//   - its outputs agree with the float64 reference;
//   - they have the same bits however the tokens are dealt into steps (of 1 to 300 rows, in turn or
//     ragged), whatever the pages and the limits, and with buffers reused or not;
//   - on a GPU that is portable, those are the very bits of docs/arithmetic.md;
//   - nothing is written outside the rows of a step, and nothing stale (NaN) has any effect.
// Logits are wanted for some tokens only, so that some steps have no outputs. Each sequence has
// fixed rows of its own, which are computed before any token.
absl::Status Check(Backend& backend, TestGraph graph, const OpCheck& check);

// Requires the very bits of docs/arithmetic.md, of the plain graph and, if `check` names rules, of
// the fused one. Each is run `rounds` times, after prepare(round), which names the round.
absl::Status CheckPortable(Backend& backend, TestGraph graph, const OpCheck& check, int rounds,
                           const std::function<std::string(int)>& prepare);

// Requires the outputs of the fused graph to have the same bits on `first` as on `second`.
absl::Status CheckSameBits(Backend& first, Backend& second, TestGraph graph, const OpCheck& check);

}  // namespace isofuse::testing
