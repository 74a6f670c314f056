#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tools/cli/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {
namespace {

std::string Overview(const Inspection& inspection, const MemoryEstimate& memory) {
  const ModelInfo& info = inspection.info;
  return Table(
      {{"architecture", info.architecture},
       {"parameters", absl::StrFormat("%.1f million", static_cast<double>(info.parameters) / 1e6)},
       {"vocabulary", std::to_string(info.vocabulary_size)},
       {"context", absl::StrFormat("%d (trained for %d)", info.context, info.trained_context)},
       {"weights", Bytes(info.weight_bytes)},
       {"KV cache", Bytes(memory.cache_bytes)},
       {"working memory", Bytes(info.working_bytes)},
       {"device", Describe(info.device)},
       {"device memory", absl::StrFormat("%s (at least %s)", Bytes(memory.device_bytes),
                                         Bytes(memory.least_device_bytes))},
       {"placement", info.placement.empty() ? "all on the device" : info.placement},
       {"ops", absl::StrFormat("%d before fusion, %d after", inspection.before.ops,
                               inspection.after.ops)}},
      "ll");
}

// A rule tends to decline for one reason in every layer, so each reason is given once.
std::string Rules(std::span<const RuleOutcome> rules) {
  std::vector<std::vector<std::string>> rows = {{"rule", "fired", "declined"}};
  for (const RuleOutcome& rule : rules) {
    std::map<std::string, std::vector<std::string>> values;
    for (const auto& [value, reason] : rule.declined) values[reason].push_back(value);
    rows.push_back({rule.rule, std::to_string(rule.fired)});
    for (const auto& [reason, places] : values) {
      if (rows.back().size() > 2) rows.push_back({"", ""});
      const size_t more = places.size() - 1;
      rows.back().push_back(absl::StrFormat(
          "at %s%s: %s", places[0], more > 0 ? absl::StrFormat(" and %d more", more) : "", reason));
    }
  }
  return Table(rows, "lrl");
}

Json RuleJson(const RuleOutcome& rule) {
  const auto declined = [](const RuleOutcome::Declined& place) {
    return Json::Object({{"value", place.value}, {"reason", place.reason}});
  };
  return Json::Object({{"rule", rule.rule},
                       {"fired", rule.fired},
                       {"declined", Json::Array(rule.declined, declined)}});
}

Json InspectionJson(const Inspection& inspection, const MemoryEstimate& memory,
                    const std::string& graph_format) {
  const ModelInfo& info = inspection.info;
  Json::Fields fields = {{"architecture", info.architecture},
                         {"parameters", info.parameters},
                         {"vocabulary_size", info.vocabulary_size},
                         {"context", info.context},
                         {"trained_context", info.trained_context},
                         {"weight_bytes", info.weight_bytes},
                         {"kv_bytes_per_position", info.kv_bytes_per_position},
                         {"working_bytes", info.working_bytes},
                         {"device_bytes", memory.device_bytes},
                         {"host_bytes", memory.host_bytes},
                         {"least_device_bytes", memory.least_device_bytes},
                         {"backend", info.device.backend},
                         {"ops_before", inspection.before.ops},
                         {"ops_after", inspection.after.ops},
                         {"rules", Json::Array(inspection.rules, RuleJson)}};
  if (!graph_format.empty()) {
    const auto listing = graph_format == "dot" ? &GraphListing::dot : &GraphListing::text;
    fields.emplace_back("graph_before", inspection.before.*listing);
    fields.emplace_back("graph_after", inspection.after.*listing);
  }
  return Json::Object(fields);
}

void WritePlan(const std::string& path, const std::string& plan) {
  OutputFile file(path);
  file.Write(plan);
  file.Commit();
}

}  // namespace

void RunInspect(const Arguments& arguments) {
  const std::filesystem::path path = LocateModel(arguments);
  const LoadOptions options = LoadOptionsOf(arguments);
  const Inspection inspection = Must(Inspect(path, options));
  if (!arguments.plan_file.empty()) WritePlan(arguments.plan_file, inspection.plan);
  const MemoryEstimate memory = Must(Model::Estimate(path, options));
  if (arguments.json)
    return Print(InspectionJson(inspection, memory, arguments.graph_format).Line());
  const std::string rules = Rules(inspection.rules);
  if (arguments.graph_format == "dot") {
    Print(inspection.before.dot + inspection.after.dot);
    return Print(absl::StrFormat("// %s\n", absl::StrReplaceAll(rules, {{"\n", "\n// "}})));
  }
  if (arguments.graph_format == "text") {
    Print(absl::StrFormat("Before fusion:\n%s\nAfter fusion:\n%s\n", inspection.before.text,
                          inspection.after.text));
  }
  Print(absl::StrFormat("%s\n%s", Overview(inspection, memory), rules));
}

}  // namespace isofuse::tools::cli
