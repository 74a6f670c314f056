// How many sequences decode in one step.
//
// Kernels multiply whole tiles of rows, so one sequence more than a tile holds can make a step half
// as long again. Then every sequence is faster if the few that do not fit sit out in turn. Where
// that is so depends on the model, the device and the contexts, so the sizes are timed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace isofuse {

class StepSizer {
 public:
  explicit StepSizer(int most_sequences) : timings_(most_sequences + 1) {}

  int most_sequences() const { return static_cast<int>(timings_.size()) - 1; }

  // `sequences`, which must be at most that many, or a round number below.
  int Choose(int sequences) const;

  // Of each step in which so many sequences decoded a token, and nothing else was done.
  void Observe(int sequences, double seconds);

 private:
  static constexpr int kSamples = 5;

  struct Timing {
    std::array<double, kSamples> latest = {};
    int64_t count = 0;
    int64_t expiry = 0;  // In steps.
  };

  // Nothing if that size is due to be timed.
  std::optional<double> TokensPerSecond(int sequences) const;

  std::vector<Timing> timings_;  // By size.
  int64_t steps_ = 0;
};

}  // namespace isofuse
