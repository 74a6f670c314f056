#pragma once

#include "backends/hooks.h"
#include "graph/status.h"
#include "isofuse/model.h"
#include "models/model_files.h"

namespace isofuse {

// Model::Load, past the opening of files. Tests make allocations fail through `hooks`.
absl::StatusOr<Model> LoadModel(const ModelFiles& files, const LoadOptions& options,
                                BackendHooks hooks = {});

}  // namespace isofuse
