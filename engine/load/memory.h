// Fits a blueprint, with its draft, to the memory that there is.
#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "engine/load/blueprint.h"

namespace isofuse {

// With its draft.
MemoryEstimate MemoryOf(const Blueprint& blueprint);

// Lengthens a default context toward `longest`, with memory that no weight needs. `replan` makes
// the blueprint's plans anew.
absl::Status GrowContext(Blueprint& blueprint, int longest, const LoadOptions& options,
                         absl::FunctionRef<absl::Status(int context)> replan);

// Leaves on the host the least that makes the rest fit, or else all that can be left there.
absl::Status PlaceWeights(Blueprint& blueprint, const LoadOptions& options);

// An error, with the numbers, unless the device, the host and the budget have what it needs.
absl::Status CheckMemory(const Blueprint& blueprint, const LoadOptions& options);

std::string Needs(const Blueprint& blueprint);

}  // namespace isofuse
