// Where guesses come from. They are checked against what the model chooses, so a proposer decides
// the speed and nothing else.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "backends/contract/step.h"
#include "engine/state/scope.h"
#include "graph/status.h"

namespace isofuse {

// In steps that decode one token of one sequence.
struct GuessCosts {
  double row = 0;    // What each further row adds to a step.
  double guess = 0;  // Making one guess.
};

class Proposer {
 public:
  // What it remembers of one job. That goes with the job, on any thread.
  struct Notes {
    virtual ~Notes() = default;
  };

  // Where draft heads find what the model has made of all but the last of a job's tokens.
  struct Footing {
    int output = 0;                // Of the latest step: the one that chose the last token.
    std::vector<PageTable> pages;  // With room for the guesses.
  };

  // A job's request for up to `count` tokens to follow its own.
  struct Inquiry {
    std::unique_ptr<Notes>& notes;    // Null at first.
    std::span<const TokenId> tokens;  // Final. They only grow from one inquiry to the next.
    int count = 0;
    CacheScope scope;
    Sampling sampling;
    std::span<const TokenId> end_tokens;
    std::stop_token stop_token;
    bool rehearsal = false;                         // See JobSpec.
    std::optional<Footing> footing = std::nullopt;  // If the graph has heads.

    std::vector<TokenId> guesses;  // Within the model's vocabulary.
    absl::Status failure;          // The job then goes on without guesses.
  };

  virtual ~Proposer() = default;

  virtual GuessCosts costs() const = 0;

  // Whether to ask it while a step is still choosing the next token, which it then has to guess
  // too. If not, it is asked with no step in flight, and may use the device.
  virtual bool runs_ahead() const = 0;

  // Answers all the inquiries of one step. The thread that drives calls it, without the lock.
  virtual void Propose(std::span<Inquiry> inquiries) = 0;

  // The most device memory that it has held beside the model's.
  virtual size_t PeakDeviceBytes() { return 0; }
};

}  // namespace isofuse
