// From what a caller asks for to the job that does it.
#pragma once

#include <vector>

#include "engine/scheduler/job.h"
#include "engine/tasks/generation/language_model.h"
#include "graph/status.h"
#include "isofuse/generation.h"

namespace isofuse {

absl::Status CheckTopLogprobs(int count, const ModelInfo& info);

// Fills the fields that are unset from the model's files, and refuses what those ask for in vain.
absl::StatusOr<GenerateOptions> WithDefaults(GenerateOptions options, const LanguageModel& model);

// Checks `options`, which come from WithDefaults. The job has no positions if there is nothing to
// generate, or no room for it.
absl::StatusOr<JobSpec> GenerationJob(LanguageModel& model, std::vector<TokenId> prompt,
                                      const GenerateOptions& options, const CacheScope& scope);

}  // namespace isofuse
