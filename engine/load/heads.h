#pragma once

#include "engine/load/blueprint.h"
#include "graph/status.h"
#include "isofuse/model.h"
#include "models/model_files.h"

namespace isofuse {

// Adds to the blueprint's plan the draft heads that `options.draft` asks for, if it asks for any:
// those in `files`, or those in files of their own. The plan's limits stay as they are.
absl::Status PlanHeads(const ModelFiles& files, const ModelDescription& model,
                       GraphOptions graph_options, const LoadOptions& options,
                       Blueprint& blueprint);

}  // namespace isofuse
