// What lowering takes and what it gives.
#pragma once

#include <map>
#include <vector>

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/step_tables.h"
#include "graph/ops.h"

namespace isofuse::cuda {

// A program's memory, apart from its weights. All null, when lowering only to learn the sizes.
struct Storage {
  std::byte* arena = nullptr;
  std::map<ValueId, std::byte*> caches;  // Those of sequences.
  std::byte* scratch = nullptr;          // Each op has all of it.
  TokenId* chosen = nullptr;
  TokenRow* fixed_rows = nullptr;
};

struct StepBinding {
  StepShape shape;
  StepTables tables{};
  Choice* choices = nullptr;
};

// The kernels of one step, in order.
struct Chain {
  // What a profile says of a kernel.
  struct Origin {
    const char* stage = "";  // Empty for the op's main kernel.
    size_t weight_bytes = 0;
    size_t bytes_per_key = 0;
    const Op* op = nullptr;
  };

  std::vector<Launch> launches;
  std::vector<Origin> origins;
  size_t scratch_bytes = 0;
};

}  // namespace isofuse::cuda
