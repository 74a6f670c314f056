#include "engine/scheduler/step_sizer.h"

#include <algorithm>
#include <bit>

namespace isofuse {
namespace {

// Tiles are powers of two between these, and a step may have several of the widest.
constexpr int kNarrowestTile = 8;
constexpr int kWidestTile = 64;

// Contexts come and go, so the slower size gets another try after this many steps.
constexpr int kTimingLife = 512;

int RoundSize(int sequences) {
  if (sequences < kNarrowestTile) return sequences;
  if (sequences > kWidestTile) return sequences / kWidestTile * kWidestTile;
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(sequences)));
}

}  // namespace

int StepSizer::Choose(int sequences) const {
  const int round = RoundSize(sequences);
  if (round == sequences) return sequences;
  const std::optional<double> with_all = TokensPerSecond(sequences);
  if (!with_all) return sequences;
  const std::optional<double> in_turns = TokensPerSecond(round);
  return !in_turns || *in_turns > *with_all ? round : sequences;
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
