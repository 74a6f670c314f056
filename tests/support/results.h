// For tests that go through the public API.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "isofuse/isofuse.h"

namespace isofuse::testing {

// The value of a call that has to succeed. The exception fails the test.
template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message());
  return *std::move(result);
}

inline void Must(const Result<void>& result) {
  if (!result) throw std::runtime_error(result.error().message());
}

// The message of a Result or Reply that has to have failed.
template <typename Outcome>
std::string Refusal(const Outcome& outcome) {
  return outcome.ok() ? "(no error)" : outcome.error().message();
}

// The logits after each of `tokens`, row after row.
inline std::vector<float> AllLogits(const Model& model, std::span<const TokenId> tokens) {
  std::vector<float> logits;
  const auto keep = [&](std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  };
  Must(Must(model.StartSession()).Score(tokens, {.on_logits = keep}));
  return logits;
}

}  // namespace isofuse::testing
