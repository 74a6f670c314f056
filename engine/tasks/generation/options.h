// From what a caller asks for to the job that does it.
#pragma once

#include <vector>

#include "engine/scheduler/job.h"
#include "engine/tasks/generation/language_model.h"
#include "graph/status.h"
#include "isofuse/generation.h"

namespace isofuse {

absl::Status CheckTopLogprobs(int count, const ModelInfo& info);

// Checks `options` and fills in the model's defaults. The job has no positions if there is nothing
// to generate, or no room for it.
absl::StatusOr<JobSpec> GenerationJob(LanguageModel& model, std::vector<TokenId> prompt,
                                      const GenerateOptions& options);

}  // namespace isofuse
