#pragma once

#include <cstdint>
#include <span>

#include "backends/contract/step.h"

namespace isofuse {

// Where a token leaves a job. If stuck, its chooser could allow none, and the token is void.
enum class Progress : uint8_t { kOpen, kComplete, kStuck };

struct Pick {
  TokenId token = 0;
  Progress progress = Progress::kOpen;
};

// Chooses a job's tokens on the host, by rules that have to see the logits.
class TokenChooser {
 public:
  virtual ~TokenChooser() = default;

  // Called once for each position, in order, on any thread. It may change `logits`.
  virtual Pick Choose(std::span<float> logits, const Sampling& sampling, int position) = 0;
};

}  // namespace isofuse
