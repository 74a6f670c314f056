// What lowering takes and what it gives.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/common/launch_profile.h"
#include "backends/cuda/driver/conveyor.h"
#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/lowering/step_encoding.h"
#include "graph/ops.h"

namespace isofuse::cuda {

// A program's memory, apart from its weights. All null, when lowering only to learn the sizes.
struct Storage {
  std::byte* arena = nullptr;
  std::map<ValueId, std::byte*> state;  // All pages of each.
  std::byte* scratch = nullptr;         // Each op has all of it.
  TokenId* chosen = nullptr;
  TokenRow* fixed_rows = nullptr;
};

struct StepBinding {
  StepShape shape;
  std::vector<StepTables> tables;  // By group.
  Choice* choices = nullptr;
  RankedToken* alternatives = nullptr;
  const uint32_t* adjustments = nullptr;
};

// The kernels of one step, in order.
struct Chain {
  std::vector<Launch> launches;
  std::vector<LaunchOrigin> origins;
  std::vector<Delivery> deliveries;
  size_t scratch_bytes = 0;
  bool ends_large = false;  // See OpLowering::Emit.

  // Queries and keys that a product left at the start of the scratch, for attention to finish.
  std::optional<HeadNormParams> raw_heads;

  // What the last ops of experts leave to the next.
  RouteParams deferred_route = {};
  bool deferred_route_early = false;   // Its logits will be there when the next kernel starts.
  std::optional<ValueId> last_choice;  // That a product has awaited.
  const Op* last_grouped = nullptr;
  const Op* last_mixed = nullptr;  // By MixedExpertProduct.
};

}  // namespace isofuse::cuda
