#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/load/blueprint.h"
#include "engine/scheduler/scheduler.h"
#include "graph/status.h"

namespace isofuse {

struct TokenizedText {
  std::vector<TokenId> tokens;
  size_t marked = 0;  // How many of the last are of token type 1.
};

// The texts of one call. Their errors say "it", and gain the text's name.
struct TextSource {
  std::string_view noun;  // Such as "document".
  size_t count = 0;
  // Gives at most a context of tokens. Several threads may call it at once.
  absl::FunctionRef<absl::StatusOr<TokenizedText>(size_t index)> tokenize;
  // Those for which this holds are tokenised once before any is run, to fail early.
  absl::FunctionRef<bool(size_t index)> may_be_too_long;
  std::stop_token stop_token;
  const std::function<void(size_t done)>& on_progress;
};

// Runs a model on texts, as jobs that share steps with each other and with those of other calls.
// It holds a few steps' worth at a time, however many there are.
struct TextReader {
  // Gets the graph's output for a text: an encoder's for each token, a decoder's for the last.
  using Take = absl::FunctionRef<void(size_t index, std::span<const float> rows)>;

  // Calls `take` once for each text, in any order, and gives the number of their tokens.
  absl::StatusOr<int64_t> Read(const TextSource& texts, Take take) const;

  const Blueprint& blueprint;
  Scheduler& scheduler;
  bool shares_prefixes;
};

}  // namespace isofuse
