#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/contract/backend.h"
#include "backends/contract/hooks.h"
#include "graph/fusion/fusion.h"
#include "graph/plan/plan.h"
#include "graph/status.h"
#include "isofuse/model.h"
#include "models/model_files.h"

namespace isofuse {

// Everything about a model that can be settled before any of it goes to the device.
struct Blueprint {
  bool has_draft() const { return draft || plan.graph.heads; }

  std::unique_ptr<Backend> backend;
  std::vector<std::string> passed_over;  // See BackendChoice.
  Graph unfused;                         // Without draft heads.
  std::vector<RuleReport> rules;
  Plan plan;
  Footprint room;       // What was free when the plan was made.
  Footprint footprint;  // Of the plan.
  size_t least_device_bytes = 0;
  ModelInfo info;
  SamplingDefaults sampling;
  std::optional<RetrievalSettings> retrieval;
  // The context before it grew into spare memory, which must not decide where a text is cut.
  int retrieval_context = 0;
  Result<TextCodec> codec;
  std::unique_ptr<Blueprint> draft;  // Null unless LoadOptions::draft names one.
  // If the plan has draft heads: its graph before fusion, and what it would be without them.
  std::optional<Graph> unfused_with_heads;
  std::optional<Graph> fused_without_heads;
  absl::Status heads_failure;  // Why it lacks those that it would have by default.
};

absl::StatusOr<Blueprint> MakeBlueprint(const ModelFiles& base, const LoadOptions& options,
                                        const BackendHooks& hooks = {});

// With `fusion`, all rules but the `disabled`, as far as the back end can run their results.
absl::StatusOr<FusedGraph> FuseOn(const Backend& backend, Graph plain, bool fusion,
                                  const std::vector<std::string>& disabled);

}  // namespace isofuse
