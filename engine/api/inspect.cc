// What can be learnt without loading a model onto a device.
#include "isofuse/inspect.h"

#include "backends/registry/registry.h"
#include "engine/base/errors.h"
#include "engine/load/blueprint.h"
#include "engine/load/plan_export.h"
#include "engine/load/reports.h"
#include "isofuse/devices.h"

namespace isofuse {
namespace {

RuleOutcome ToOutcome(const RuleReport& report) {
  RuleOutcome outcome{report.rule, report.fired};
  for (const auto& [value, reason] : report.declined) outcome.declined.push_back({value, reason});
  return outcome;
}

}  // namespace

Result<Inspection> Inspect(const std::filesystem::path& path, const LoadOptions& options) {
  return Attempt([&]() -> absl::StatusOr<Inspection> {
    ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(path));
    ASSIGN_OR_RETURN(const Blueprint blueprint, MakeBlueprint(files, options));
    Inspection inspection{
        blueprint.info,
        ToListing(blueprint.unfused_with_heads.value_or(blueprint.unfused), "before fusion"),
        ToListing(blueprint.plan.graph, "after fusion")};
    for (const RuleReport& report : blueprint.rules) inspection.rules.push_back(ToOutcome(report));
    inspection.plan = ExportPlan(blueprint.plan);
    return inspection;
  });
}

std::vector<std::string> FusionRules() { return FusionRuleNames(); }

std::vector<std::string> Backends() { return BackendNames(); }

Result<std::vector<Device>> Devices(const std::string& backend) {
  return Attempt([&]() -> absl::StatusOr<std::vector<Device>> {
    ASSIGN_OR_RETURN(const std::vector<DeviceDescription> found, ListDevices(backend));
    std::vector<Device> devices;
    devices.reserve(found.size());
    for (const DeviceDescription& device : found) devices.push_back(ToDevice(device));
    return devices;
  });
}

const char* Version() { return ISOFUSE_VERSION; }

}  // namespace isofuse
