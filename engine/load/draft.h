#pragma once

#include <memory>

#include "backends/contract/hooks.h"
#include "engine/load/blueprint.h"
#include "graph/status.h"
#include "isofuse/model.h"

namespace isofuse {

// Of the model that `options.draft` names, on the same device as `model`; null if it names none.
// It refuses one whose token ids mean something else.
absl::StatusOr<std::unique_ptr<Blueprint>> MakeDraftBlueprint(const Blueprint& model,
                                                              const LoadOptions& options,
                                                              const BackendHooks& hooks);

}  // namespace isofuse
