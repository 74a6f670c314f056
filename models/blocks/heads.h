// What draft heads are made of. They are added to the finished graph of their model.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "models/blocks/attention.h"
#include "models/blocks/network.h"

namespace isofuse {

// What heads use of a language model's graph.
struct Trunk {
  explicit Trunk(const Graph& model);

  WeightId embedding;
  WeightId output;             // The matrix that gives the logits.
  ValueId hidden;              // After the last norm.
  ValueId hidden_outputs;      // Its rows that the step wants logits for.
  std::vector<Caches> caches;  // Those that each attention reads, in order.
};

// The product of a matrix with `left` and `right` side by side.
ValueId ProjectPair(Network& net, ValueId left, ValueId right, Name name, int columns);

struct Guess {
  ValueId hidden;  // For the next guess.
  ValueId logits;
};

// Adds an entry point that makes a guess from the step's tokens and the hidden states before them.
// The first call sets `heads.input`.
EntryId AddGuessEntry(Network& net, const std::string& name, DraftHeads& heads,
                      absl::FunctionRef<Guess(ValueId hidden)> emit);

}  // namespace isofuse
