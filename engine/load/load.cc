// From a model's files to a program on a device, with the host kept informed.
#include "engine/load/load.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/errors.h"
#include "engine/load/draft.h"
#include "engine/load/memory.h"

namespace isofuse {
namespace {

void LogChoices(const Blueprint& blueprint, const LoadOptions& options) {
  const auto log = [&](LogLevel level, const auto&... parts) {
    const DefaultArithmetic restored;
    options.on_log(level, absl::StrCat(parts...));
  };
  const ModelInfo& info = blueprint.info;
  for (const std::string& line : blueprint.passed_over) log(LogLevel::kInfo, line);
  log(LogLevel::kInfo, "running ", info.architecture, " on ", info.device.backend, ": ",
      info.device.name, " (", info.device.details, ")");
  if (blueprint.has_draft()) {
    const bool own = options.draft.empty() || options.draft == kOwnHeads;
    log(LogLevel::kInfo, "guessing with ", own ? "its draft heads" : options.draft.string());
  }
  if (const absl::Status& failure = blueprint.heads_failure; !failure.ok())
    log(LogLevel::kWarning, "doing without the draft heads: ", failure.message());
  log(LogLevel::kInfo, Needs(blueprint));
  if (!blueprint.codec) log(LogLevel::kWarning, blueprint.codec.error().message());
  if (info.context > info.trained_context) {
    log(LogLevel::kWarning, "the context is ", info.context,
        " tokens, but the model was trained for ", info.trained_context);
  }
}

absl::Status ReportProgress(double fraction, const LoadOptions& options) {
  const DefaultArithmetic restored;  // Whatever the callback leaves behind.
  if (options.on_progress && !options.stop_token.stop_requested()) options.on_progress(fraction);
  return options.stop_token.stop_requested() ? absl::CancelledError("loading was cancelled")
                                             : absl::OkStatus();
}

// Heads that nobody has asked for are no reason to fail.
absl::StatusOr<Blueprint> MakeAffordable(const ModelFiles& files, LoadOptions options,
                                         const BackendHooks& hooks) {
  absl::Status room;
  {
    ASSIGN_OR_RETURN(Blueprint blueprint, MakeBlueprint(files, options, hooks));
    if (options.draft.empty() && blueprint.has_draft()) room = CheckMemory(blueprint, options);
    if (room.ok()) return blueprint;
  }
  options.draft = kNoDraft;
  ASSIGN_OR_RETURN(Blueprint blueprint, MakeBlueprint(files, options, hooks));
  blueprint.heads_failure = room;
  return blueprint;
}

}  // namespace

absl::StatusOr<Programs> LoadPrograms(const ModelFiles& files, const LoadOptions& options,
                                      BackendHooks hooks, KeepBlueprint keep) {
  RETURN_IF_ERROR(ReportProgress(0, options));
  double all_bytes = 0;
  double loaded_bytes = 0;
  hooks.after_weights = [&](size_t bytes) {
    loaded_bytes += static_cast<double>(bytes);
    return ReportProgress(std::min(loaded_bytes / all_bytes, 0.99), options);
  };
  ASSIGN_OR_RETURN(Blueprint made, MakeAffordable(files, options, hooks));
  ASSIGN_OR_RETURN(const Blueprint* const kept, keep(std::move(made)));
  const Blueprint& blueprint = *kept;
  if (options.on_log) LogChoices(blueprint, options);

  RETURN_IF_ERROR(CheckMemory(blueprint, options));
  if (options.on_log && !blueprint.info.placement.empty()) {
    const DefaultArithmetic restored;
    options.on_log(LogLevel::kWarning, blueprint.info.placement);
  }
  all_bytes = static_cast<double>(MemoryOf(blueprint).weight_bytes);
  Programs programs;
  ASSIGN_OR_RETURN(programs.model, blueprint.backend->Compile(blueprint.plan));
  if (const Blueprint* draft = blueprint.draft.get()) {
    ASSIGN_OR_RETURN(programs.draft, draft->backend->Compile(draft->plan));
  }
  RETURN_IF_ERROR(ReportProgress(1, options));
  return programs;
}

}  // namespace isofuse
