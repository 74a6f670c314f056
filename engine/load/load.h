#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "backends/contract/hooks.h"
#include "engine/load/blueprint.h"
#include "graph/status.h"
#include "isofuse/model.h"
#include "models/model_files.h"

namespace isofuse {

// Gives a blueprint the address that it keeps for as long as its program lives.
using KeepBlueprint = absl::FunctionRef<absl::StatusOr<const Blueprint*>(Blueprint)>;

struct Programs {
  std::unique_ptr<Program> model;
  std::unique_ptr<Program> draft;  // If the blueprint has one.
};

// What loading any kind of model involves: progress, the log, the checks on memory and compiling.
absl::StatusOr<Programs> LoadPrograms(const ModelFiles& files, const LoadOptions& options,
                                      BackendHooks hooks, KeepBlueprint keep);

}  // namespace isofuse
