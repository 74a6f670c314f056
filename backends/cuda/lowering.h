// Turns a plan into the chain of kernels for one shape of step.
#pragma once

#include <map>
#include <vector>

#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/kernels/step_tables.h"
#include "backends/cuda/weights.h"
#include "graph/plan/plan.h"

namespace isofuse::cuda {

// A program's memory, apart from its weights. All null, when lowering only to learn the sizes.
struct Storage {
  std::byte* arena = nullptr;
  std::map<ValueId, uint16_t*> caches;
  std::byte* scratch = nullptr;  // Each op has all of it.

  TokenId* chosen = nullptr;
};

struct StepBinding {
  StepShape shape;
  StepTables tables{};
  Choice* choices = nullptr;
};

struct Chain {
  // What a profile says of a kernel.
  struct Origin {
    const Op* op;
    const char* stage;  // Empty for the op's main kernel.
    size_t weight_bytes;
    size_t bytes_per_key;
  };

  std::vector<Launch> launches;
  std::vector<Origin> origins;
  size_t scratch_bytes = 0;
};

bool CanLower(const Op& op);

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step);

}  // namespace isofuse::cuda
