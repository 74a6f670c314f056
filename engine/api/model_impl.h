#pragma once

#include <mutex>

#include "engine/snapshot/identity.h"
#include "engine/tasks/generation/language_model.h"
#include "isofuse/model.h"

namespace isofuse {

struct Model::Impl : LanguageModel {
  using LanguageModel::LanguageModel;

  // Reads every weight when it is first called.
  const Identity& identity();

  bool shares_prefixes = true;

 private:
  std::once_flag identified_;
  Identity identity_;
};

// Model::Load, past the opening of files. Tests make allocations fail through `hooks`.
absl::StatusOr<Model> LoadModel(const ModelFiles& files, const LoadOptions& options,
                                BackendHooks hooks = {});

}  // namespace isofuse
