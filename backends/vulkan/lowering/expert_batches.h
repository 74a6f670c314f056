// A mixture's slots, sorted by expert, so that a product reads an expert's weights once for many.
#pragma once

#include "backends/vulkan/lowering/lowering.h"

namespace isofuse::vulkan {

struct ExpertBatches {
  uint places() const { return tokens * count; }

  Region table;     // A SlotPlace for each token of each batch.
  uint tokens = 0;  // In a batch.
  uint count = 0;   // At most; the rest are empty.
};

// Nothing, if the step has too few slots for that to pay. `op` has experts.
std::optional<ExpertBatches> SortByExpert(Lowering& to, const ops::Product& op);

// The most places, or slots if those are not sorted, that any step has for `op`.
size_t MostPlaces(const Lowering& to, const ops::Product& op);

}  // namespace isofuse::vulkan
