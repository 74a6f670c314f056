#include "engine/load/heads.h"

#include <optional>
#include <utility>

#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/load/draft.h"
#include "engine/text/text_codec_impl.h"

namespace isofuse {
namespace {

// Nothing if `path` is a draft model. What is wrong with one is said when it is loaded.
std::optional<ModelFiles> OpenLoneHeads(const std::filesystem::path& path) {
  const absl::StatusOr<ModelFiles> files = ModelFiles::Open(path);
  if (!files.ok() || files->FindHeads().value_or(HeadsIn::kNone) != HeadsIn::kOwnFiles)
    return std::nullopt;
  return *files;
}

}  // namespace

absl::Status PlanHeads(const ModelFiles& files, const ModelDescription& model,
                       GraphOptions graph_options, const LoadOptions& options,
                       Blueprint& blueprint) {
  const auto add = [&](const ModelFiles& source) -> absl::Status {
    RETURN_IF_ERROR(CheckTakesDraft(blueprint));
    ASSIGN_OR_RETURN(Graph graph, source.AddHeadsTo(model, blueprint.unfused, graph_options));
    ASSIGN_OR_RETURN(FusedGraph fused,
                     FuseOn(*blueprint.backend, graph, options.fusion, options.disabled_rules));
    ASSIGN_OR_RETURN(Plan plan, MakePlan(std::move(fused.graph), blueprint.plan.limits));
    blueprint.rules = std::move(fused.rules);
    blueprint.unfused_with_heads = std::move(graph);
    blueprint.fused_without_heads = std::exchange(blueprint.plan, std::move(plan)).graph;
    return absl::OkStatus();
  };
  if (options.draft == kNoDraft) return absl::OkStatus();
  if (options.draft == kOwnHeads) return add(files);
  if (options.draft.empty()) {
    // Nobody has asked for them, so the model can do without.
    if (!CheckTakesDraft(blueprint).ok()) return absl::OkStatus();
    const absl::StatusOr<HeadsIn> found = files.FindHeads();
    if (!found.ok()) blueprint.heads_failure = found.status();
    if (found.ok() && *found == HeadsIn::kModel) blueprint.heads_failure = add(files);
    return absl::OkStatus();
  }
  const std::optional<ModelFiles> lone = OpenLoneHeads(options.draft);
  if (!lone) return absl::OkStatus();
  absl::Status status = add(*lone);
  if (status.ok()) status = CheckSameSpelling(blueprint.codec, ToResult(LoadTextCodec(*lone)));
  return NamingDraft(options.draft, status);
}

}  // namespace isofuse
