// From a model's files to a program on a device, with the host kept informed.
#include "engine/load/load.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/registry/registry.h"
#include "engine/base/errors.h"
#include "engine/load/draft.h"
#include "graph/arithmetic.h"

namespace isofuse {
namespace {

std::string Megabytes(size_t bytes) { return absl::StrCat(CeilDiv(bytes, 1'000'000), " MB"); }

std::string Needs(const Blueprint& blueprint) {
  const MemoryEstimate memory = MemoryOf(blueprint);
  return absl::StrCat(blueprint.has_draft() ? "with its draft, " : "", "the model needs ",
                      Megabytes(memory.total_bytes()), " (", Megabytes(memory.cache_bytes),
                      " for a cache of ", blueprint.info.cache_tokens, " tokens)");
}

absl::Status CheckRoom(const Blueprint& blueprint, size_t room, const std::string& whose) {
  if (MemoryOf(blueprint).total_bytes() <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(Needs(blueprint), ", but ", whose, " has ", room / 1'000'000, " MB"));
}

void LogChoices(const Blueprint& blueprint, const LoadOptions& options) {
  const auto log = [&](LogLevel level, const auto&... parts) {
    const DefaultArithmetic restored;
    options.on_log(level, absl::StrCat(parts...));
  };
  const ModelInfo& info = blueprint.info;
  for (const std::string& name : BackendNames()) {
    if (options.backend != "auto" || name == info.device.backend) break;
    const absl::Status cause = ListDevices(name).status();
    log(LogLevel::kInfo, "not using ", name, ": ",
        cause.ok() ? "its device is only software" : cause.message());
  }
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

}  // namespace

MemoryEstimate MemoryOf(const Blueprint& blueprint) {
  const Plan& plan = blueprint.plan;
  MemoryEstimate memory = blueprint.draft ? MemoryOf(*blueprint.draft) : MemoryEstimate();
  memory.cache_bytes += plan.state_bytes();
  memory.working_bytes += plan.arena_bytes;
  std::set<const std::byte*> counted;  // Tied weights share their bytes.
  for (const Weight& weight : plan.graph.weights) {
    if (counted.insert(weight.data.data()).second) memory.weight_bytes += weight.data.size();
  }
  return memory;
}

absl::StatusOr<Programs> LoadPrograms(const ModelFiles& files, const LoadOptions& options,
                                      BackendHooks hooks, KeepBlueprint keep) {
  RETURN_IF_ERROR(ReportProgress(0, options));
  double all_bytes = 0;
  double loaded_bytes = 0;
  hooks.after_weights = [&](size_t bytes) {
    loaded_bytes += static_cast<double>(bytes);
    return ReportProgress(std::min(loaded_bytes / all_bytes, 0.99), options);
  };
  ASSIGN_OR_RETURN(Blueprint made, MakeBlueprint(files, options, std::move(hooks)));
  ASSIGN_OR_RETURN(const Blueprint* const kept, keep(std::move(made)));
  const Blueprint& blueprint = *kept;
  if (options.on_log) LogChoices(blueprint, options);

  const Device& device = blueprint.info.device;
  RETURN_IF_ERROR(CheckRoom(blueprint, device.memory_bytes, device.name));
  if (options.memory_budget > 0) {
    RETURN_IF_ERROR(CheckRoom(blueprint, options.memory_budget, "the budget"));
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
