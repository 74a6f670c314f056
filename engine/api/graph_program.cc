#include "engine/api/graph_program.h"

#include <mutex>
#include <utility>

#include "backends/registry/registry.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/load/blueprint.h"
#include "engine/load/reports.h"

namespace isofuse::graph {

struct Program::Impl {
  std::unique_lock<std::mutex> TakeTurn() {
    process.Require();
    return std::unique_lock(turn);
  }

  OwningProcess process;
  std::unique_ptr<Backend> backend;
  Plan plan;
  Device device;
  GraphListing listing;
  std::unique_ptr<isofuse::Program> compiled;
  std::mutex turn;
  bool has_inputs = false;
};

namespace {

template <typename Span>
absl::Status CheckSizes(const Graph& graph, const std::vector<ValueId>& values,
                        const std::vector<Span>& spans, const char* kind) {
  if (spans.size() != values.size())
    return Invalid("the graph has ", values.size(), " ", kind, "s, not ", spans.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const int rows = graph.rows(values[i]).fixed;
    const int columns = graph.columns(values[i]);
    if (spans[i].size() != static_cast<size_t>(rows) * columns) {
      return Invalid(kind, " ", i, " is ", rows, " x ", columns, ", but its span has ",
                     spans[i].size(), " floats");
    }
  }
  return absl::OkStatus();
}

absl::Status RunOn(Program::Impl& program, const Program::Inputs& inputs,
                   const Program::Outputs& outputs) {
  const Plan& plan = program.plan;
  RETURN_IF_ERROR(CheckSizes(plan.graph, plan.graph.inputs, inputs, "input"));
  RETURN_IF_ERROR(CheckSizes(plan.graph, plan.graph.outputs, outputs, "output"));
  const std::unique_lock turn = program.TakeTurn();
  isofuse::Program& compiled = *program.compiled;
  RETURN_IF_ERROR(compiled.Discard());  // An earlier call may have failed half-way.
  for (size_t i = 0; i < inputs.size(); ++i)
    RETURN_IF_ERROR(compiled.Upload(plan.buffer(plan.graph.inputs[i]).offset, as_bytes(inputs[i])));
  program.has_inputs = true;
  RETURN_IF_ERROR(compiled.Submit({}));
  ASSIGN_OR_RETURN(const StepResult result, compiled.Wait());
  if (!result.faulty_rows.empty()) {
    return Invalid("in row ", result.faulty_rows[0], ", attention has a query, key or value that ",
                   "is not finite, or is beyond its range of -65504 to 65504");
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    RETURN_IF_ERROR(compiled.Download(plan.buffer(plan.graph.outputs[i]).offset,
                                      as_writable_bytes(outputs[i])));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Program> CompileProgram(Graph plain, const CompileOptions& options) {
  if (options.threads < 0) return Invalid("threads must be 0 or more, not ", options.threads);
  auto program = OwnedByThisProcess(std::make_unique<Program::Impl>());
  ASSIGN_OR_RETURN(program->backend, OpenBackend({options.backend,
                                                  options.device,
                                                  options.threads,
                                                  {},
                                                  options.device_settings,
                                                  options.portable}));
  Backend& backend = *program->backend;
  ASSIGN_OR_RETURN(FusedGraph fused,
                   FuseOn(backend, std::move(plain), options.fusion, options.disabled_rules));
  ASSIGN_OR_RETURN(program->plan, MakePlan(std::move(fused.graph), {.tokens = 1}));
  ASSIGN_OR_RETURN(program->compiled, backend.Compile(program->plan));
  program->device = ToDevice(backend.device());
  program->listing = ToListing(program->plan.graph, "after fusion");
  return Internals::Wrap<Program>(std::move(program));
}

Program::Program(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const Device& Program::device() const { return impl_->device; }

const GraphListing& Program::listing() const { return impl_->listing; }

Result<void> Program::Run(const Inputs& inputs, const Outputs& outputs) const {
  return Attempt([&] { return RunOn(*impl_, inputs, outputs); });
}

Result<std::vector<KernelTiming>> Program::Profile() const {
  return Attempt([&]() -> absl::StatusOr<std::vector<KernelTiming>> {
    const std::unique_lock turn = impl_->TakeTurn();
    if (!impl_->has_inputs) return Invalid("there are no inputs to profile with; call Run first");
    ASSIGN_OR_RETURN(const auto kernels, impl_->compiled->Profile({}));
    return ToTimings(kernels);
  });
}

Result<double> Program::MeasureBandwidth() const {
  return Attempt([&] {
    const std::unique_lock turn = impl_->TakeTurn();
    return impl_->backend->MeasureBandwidth();
  });
}

}  // namespace isofuse::graph
