#include "models/adapters/peft_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "models/files/json_tree.h"
#include "models/files/settings.h"

namespace isofuse {
namespace {

constexpr auto kKnownPeftKeys = std::to_array<std::string_view>({
    // Read here.
    "alpha_pattern",
    "base_model_name_or_path",
    "exclude_modules",
    "init_lora_weights",
    "layers_to_transform",
    "lora_alpha",
    "peft_type",
    "r",
    "rank_pattern",
    "target_modules",
    "use_rslora",
    // They only add tensors to the file, each of which is used or refused.
    "bias",
    "modules_to_save",
    // No bearing on the result, or none without a setting that is refused.
    "auto_mapping",
    "corda_config",
    "eva_config",
    "fan_in_fan_out",
    "inference_mode",
    "layers_pattern",
    "loftq_config",
    "lora_dropout",
    "megatron_core",
    "peft_version",
    "qalora_group_size",
    "revision",
    "runtime_config",
    "task_type",
});

// With the others, such as PiSSA, PEFT changes the model's own weights as it loads the adapter.
constexpr auto kPlainStarts = std::to_array<std::string_view>({"eva", "gaussian", "orthogonal"});

void RefuseLoraVariants(Settings& settings, const nlohmann::json& all) {
  if (const std::string type = settings.Find<std::string>({"peft_type"}).value_or("");
      type != "LORA") {
    settings.RefuseAsUnsupported("the peft_type ", Quoted(type),
                                 " is not supported (supported: LORA)");
  }
  for (auto member = all.begin(); member != all.end(); ++member) {
    const bool off = member->is_boolean() ? !member->get<bool>() : member->empty();
    if (!off && std::ranges::count(kKnownPeftKeys, member.key()) == 0) {
      settings.RefuseAsUnsupported(Quoted(member.key()),
                                   " is not supported; merge the adapter into the model");
    }
  }
  const nlohmann::json& start = MemberOf(all, "init_lora_weights");
  if (start.is_string() && std::ranges::count(kPlainStarts, start.get<std::string>()) == 0) {
    settings.RefuseAsUnsupported("init_lora_weights ", Quoted(start.get<std::string>()),
                                 " is not supported; have PEFT convert it to plain LoRA");
  }
}

std::optional<NamePattern> CompileOrRefuse(Settings& settings, const std::string& key,
                                           const std::string& pattern) {
  std::optional<NamePattern> compiled = NamePattern::Compile(pattern);
  if (!compiled)
    settings.Refuse(Quoted(key), " has a broken regular expression, ", Quoted(pattern));
  return compiled;
}

std::vector<int> ReadChosenLayers(Settings& settings) {
  constexpr const char* kKey = "layers_to_transform";
  if (!settings.Has({kKey}) || settings.FindJson({kKey})->is_array())
    return settings.FindList<int>(kKey);
  return {settings.Find<int>({kKey}).value_or(0)};
}

}  // namespace

PeftConfig::Modules PeftConfig::Modules::Read(Settings& settings, const std::string& key) {
  Modules modules;
  if (settings.Has({key}) && settings.FindJson({key})->is_string()) {
    modules.pattern = CompileOrRefuse(settings, key, settings.FindJson({key})->get<std::string>());
  } else {
    modules.ends = settings.FindList<std::string>(key);
  }
  return modules;
}

bool PeftConfig::Modules::Has(const std::string& module) const {
  const auto is_its_end = [&](const std::string& end) {
    return module == end || module.ends_with("." + end);
  };
  return pattern ? pattern->Matches(module) : std::ranges::any_of(ends, is_its_end);
}

PeftConfig::ByModule PeftConfig::ByModule::Read(Settings& settings, const std::string& key,
                                                const std::string& patterns) {
  ByModule numbers;
  if (const std::optional<float> usual = settings.Find<float>({key})) numbers.usual = *usual;
  if (!settings.Has({patterns})) return numbers;
  const nlohmann::json& listed = *settings.FindJson({patterns});
  const auto is_number = [](const nlohmann::json& value) { return value.is_number(); };
  if (!listed.is_object() || !std::all_of(listed.begin(), listed.end(), is_number)) {
    settings.Refuse("key ", Quoted(patterns), " is not an object of numbers");
    return numbers;
  }
  for (const std::string& end : settings.KeysOf(patterns)) {
    if (const auto pattern = CompileOrRefuse(settings, patterns, R"((.*\.)?()" + end + ")"))
      numbers.exceptions.push_back({*pattern, listed[end].get<double>()});
  }
  return numbers;
}

// PEFT takes the first that matches, but sorts them as it saves, so training's order is lost.
std::optional<double> PeftConfig::ByModule::Of(const std::string& module) const {
  std::optional<double> found;
  for (const auto& [pattern, value] : exceptions) {
    if (!pattern.Matches(module)) continue;
    if (found && *found != value) return std::nullopt;
    found = value;
  }
  return found.value_or(usual);
}

absl::StatusOr<PeftConfig> PeftConfig::Read(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const JsonTree json, ReadJsonFile(path, kMaxSettingsBytes));
  Settings settings(json, path);
  RefuseLoraVariants(settings, *json);
  PeftConfig config;
  settings.Read({"base_model_name_or_path"}, config.base_model_);
  if (settings.Has({"target_modules"}) && !IsText(MemberOf(*json, "target_modules"), "all-linear"))
    config.targets_ = Modules::Read(settings, "target_modules");
  config.excluded_ = Modules::Read(settings, "exclude_modules");
  config.layers_ = ReadChosenLayers(settings);
  config.rank_ = ByModule::Read(settings, "r", "rank_pattern");
  config.alpha_ = ByModule::Read(settings, "lora_alpha", "alpha_pattern");
  settings.Read({"use_rslora"}, config.rank_stabilised_);
  RETURN_IF_ERROR(settings.status());
  return config;
}

bool PeftConfig::Targets(const std::string& module) const {
  if (excluded_.Has(module) || (targets_ && !targets_->Has(module))) return false;
  const bool named_in_full = targets_ && std::ranges::count(targets_->ends, module) > 0;
  const auto is_its_layer = [&](int layer) { return std::to_string(layer) == LayerIn(module); };
  return named_in_full || layers_.empty() || std::ranges::any_of(layers_, is_its_layer);
}

absl::StatusOr<float> PeftConfig::ScaleOf(const std::string& module, int rank) const {
  if (!Targets(module))
    return absl::InvalidArgumentError("is of a module that the configuration does not target");
  const std::optional<double> stated_rank = rank_.Of(module);
  const std::optional<double> alpha = alpha_.Of(module);
  if (!stated_rank || !alpha) {
    return absl::InvalidArgumentError(absl::StrCat(
        "matches entries of ", alpha ? "rank_pattern" : "alpha_pattern", " that disagree"));
  }
  if (*stated_rank != rank) {
    return absl::InvalidArgumentError(
        absl::StrCat("has rank ", rank, ", but the configuration says ", *stated_rank));
  }
  return static_cast<float>(*alpha / (rank_stabilised_ ? std::sqrt(rank) : rank));
}

}  // namespace isofuse
