#include "tests/backends/rig.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/common/flat_step.h"
#include "graph/dump.h"
#include "graph/fusion/fusion.h"

namespace isofuse::testing {
namespace {

constexpr std::byte kPoison{0xff};  // NaN in f32 and in f16.

// Names the buffer that is nearest to a byte of the arena.
std::string Locate(const Plan& plan, size_t at) {
  const auto distance = [at](const Buffer& buffer) {
    if (buffer.bytes == 0) return SIZE_MAX;
    return at < buffer.offset ? buffer.offset - at
                              : at - std::min(at, buffer.offset + buffer.bytes);
  };
  const auto nearest = std::ranges::min_element(plan.buffers, {}, distance);
  const Value& value = plan.graph.values[nearest - plan.buffers.begin()];
  if (at < nearest->offset) return absl::StrCat(nearest->offset - at, " bytes before ", value.name);
  const size_t index = (at - nearest->offset) / sizeof(float);
  return absl::StrCat("row ", index / value.shape.columns, ", column ", index % value.shape.columns,
                      " of ", value.name, " ", ToText(value.shape));
}

}  // namespace

absl::StatusOr<Graph> FuseFor(const Backend& backend, const Graph& graph,
                              const std::vector<std::string>& rules) {
  absl::Status refusal;
  const auto supports = [&](const Graph& in, const Op& op) {
    absl::Status status = backend.Supports(in, op);
    refusal.Update(status);
    return status;
  };
  ASSIGN_OR_RETURN(FusedGraph fused, Fuse(graph, supports));
  for (const std::string& rule : rules) {
    const auto report = std::ranges::find(fused.rules, rule, &RuleReport::rule);
    if (report == fused.rules.end()) return absl::NotFoundError("there is no rule " + rule);
    if (report->fired > 0) continue;
    RETURN_IF_ERROR(refusal);
    return absl::InternalError(
        absl::StrCat("rule ", rule, " did not fire: ",
                     report->declined.empty() ? "no match" : report->declined.front().reason));
  }
  return std::move(fused.graph);
}

absl::StatusOr<Rig> Rig::Create(Backend& backend, Graph graph, Limits limits, PlanOptions options) {
  for (const Op& op : graph.ops) RETURN_IF_ERROR(backend.Supports(graph, op));
  Rig rig;
  ASSIGN_OR_RETURN(Plan plan, MakePlan(std::move(graph), limits, options));
  rig.plan_ = std::make_unique<Plan>(std::move(plan));
  ASSIGN_OR_RETURN(rig.program_, backend.Compile(*rig.plan_));
  RETURN_IF_ERROR(rig.PoisonArena());
  for (int index = 0; const StateGroup& group : rig.plan_->groups) {
    const std::vector<std::byte> poison(group.page_bytes, kPoison);
    for (PageId page = 0; page < group.pages; ++page) {
      RETURN_IF_ERROR(rig.program_->UploadPage(index, page, poison));
    }
    ++index;
  }
  return rig;
}

absl::Status Rig::Write(ValueId value, std::span<const float> rows) const {
  return program_->Upload(plan_->buffer(value).offset, std::as_bytes(rows));
}

absl::StatusOr<std::vector<float>> Rig::Read(ValueId value, size_t rows) const {
  std::vector<float> values(rows * plan_->graph.columns(value));
  if (values.empty()) return values;
  RETURN_IF_ERROR(
      program_->Download(plan_->buffer(value).offset, std::as_writable_bytes(std::span(values))));
  return values;
}

absl::StatusOr<std::vector<Choice>> Rig::Run(const Step& step) const {
  RETURN_IF_ERROR(program_->Submit(step));
  ASSIGN_OR_RETURN(StepResult result, program_->Wait());
  return std::move(result.choices);
}

absl::Status Rig::PoisonArena() const {
  return program_->Upload(0, std::vector<std::byte>(plan_->arena_bytes, kPoison));
}

absl::Status Rig::CheckGuards(const Step& step) const {
  std::vector<std::byte> arena(plan_->arena_bytes);
  RETURN_IF_ERROR(program_->Download(0, arena));
  for (size_t id = 0; id < plan_->buffers.size(); ++id) {
    const Buffer& buffer = plan_->buffers[id];
    const Value& value = plan_->graph.values[id];
    const size_t rows = StepSize::Of(step).RowsOf(value);
    size_t bytes = std::min(buffer.bytes, rows * value.shape.columns * sizeof(float));
    if (value.shape.rows.is_cache() && rows > 0) bytes = buffer.bytes;
    std::fill_n(arena.data() + buffer.offset, bytes, kPoison);
  }
  const auto stray = std::find_if(arena.begin(), arena.end(), [](auto b) { return b != kPoison; });
  if (stray == arena.end()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("a step of ", step.rows(), " rows and ",
                                          step.outputs.size(), " outputs wrote at ",
                                          Locate(*plan_, stray - arena.begin())));
}

}  // namespace isofuse::testing
