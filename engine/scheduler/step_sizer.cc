#include "engine/scheduler/step_sizer.h"

#include <algorithm>
#include <bit>

namespace isofuse {
namespace {

// Tiles are powers of two between these, and a step may have several of the two widest.
constexpr int kNarrowestTile = 8;
constexpr int kWidestTile = 128;

// Contexts come and go, so a slower size gets another try after this many steps.
constexpr int kTimingLife = 512;

int RoundSize(int sequences, int wide_tile) {
  if (sequences < kNarrowestTile) return sequences;
  if (sequences > wide_tile) return sequences / wide_tile * wide_tile;
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(sequences)));
}

}  // namespace

int StepSizer::Choose(int sequences) const {
  int best = sequences;
  double best_rate = 0;
  for (const int size :
       {sequences, RoundSize(sequences, kWidestTile / 2), RoundSize(sequences, kWidestTile)}) {
    const std::optional<double> rate = TokensPerSecond(size);
    if (!rate) return size;
    if (*rate > best_rate) best = size, best_rate = *rate;
  }
  return best;
}

void StepSizer::Observe(int sequences, double seconds) {
  Timing& timing = timings_[sequences];
  if (steps_ >= timing.expiry) timing.count = 0;
  timing.latest[timing.count++ % kSamples] = seconds;
  timing.expiry = ++steps_ + kTimingLife;
}

// The median ignores a step that had to be recorded, or that the host was late for.
std::optional<double> StepSizer::TokensPerSecond(int sequences) const {
  auto [latest, count, expiry] = timings_[sequences];
  if (count < kSamples || steps_ >= expiry) return std::nullopt;
  std::ranges::sort(latest);
  return sequences / latest[kSamples / 2];
}

}  // namespace isofuse
