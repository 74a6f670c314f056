#pragma once

#include <memory>

#include "backends/contract/hooks.h"
#include "engine/load/blueprint.h"
#include "graph/status.h"
#include "isofuse/model.h"

namespace isofuse {

// What LoadOptions::draft may be in place of a path.
inline constexpr const char* kNoDraft = "off";
inline constexpr const char* kOwnHeads = "mtp";

absl::Status CheckTakesDraft(const Blueprint& model);

// Whether token ids mean the same to both, if both have a tokenizer.
absl::Status CheckSameSpelling(const Result<TextCodec>& model, const Result<TextCodec>& draft);

// An error about a draft, with its name in front.
absl::Status NamingDraft(const std::filesystem::path& draft, const absl::Status& status);

// Of the model that `options.draft` names, on the same device as `model`; null if it names none.
// It refuses one whose token ids mean something else.
absl::StatusOr<std::unique_ptr<Blueprint>> MakeDraftBlueprint(const Blueprint& model,
                                                              const LoadOptions& options,
                                                              const BackendHooks& hooks);

}  // namespace isofuse
