#include "models/adapters/adapter.h"

#include <memory>
#include <system_error>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "models/adapters/peft_config.h"
#include "models/files/errors.h"
#include "models/files/settings.h"
#include "models/source.h"

namespace isofuse {
namespace {

constexpr const char* kPeftConfig = "adapter_config.json";
constexpr const char* kPeftWeights = "adapter_model.safetensors";
constexpr const char* kPeftPrefix = "base_model.model.";

// Moves the tensors whose names end in `down` and `up` from `whole` to `updates`.
absl::Status PairUp(const std::string& down, const std::string& up, Adapter& adapter) {
  Tensors rest;
  for (const auto& [name, weight] : adapter.whole) {
    const bool is_up = name.ends_with(up);
    if (!is_up && !name.ends_with(down)) {
      rest.emplace(name, weight);
      continue;
    }
    const size_t ending = (is_up ? up : down).size();
    const std::string matrix = name.substr(0, name.size() - ending);
    const auto partner = adapter.whole.find(matrix + (is_up ? down : up));
    if (partner == adapter.whole.end()) {
      const std::string stored = weight.name.substr(0, weight.name.size() - ending);
      return FileError(adapter.path, "tensor ", Quoted(stored + (is_up ? down : up)),
                       " is missing");
    }
    if (is_up && !adapter.updates.emplace(matrix, LowRank{partner->second, weight}).second)
      return FileError(adapter.path, "tensor ", Quoted(weight.name), " appears twice");
  }
  adapter.whole = std::move(rest);
  return absl::OkStatus();
}

// The name in transformers' own model, which is what PEFT's settings match.
std::string ModuleOf(const LowRank& update) {
  const std::string name(absl::StripPrefix(update.up.name, kPeftPrefix));
  return name.substr(0, name.rfind(".lora_"));
}

// Whatever one layer has, the others must have too if the settings target it. That is all that
// tells an adapter for a model of the same width and fewer layers.
auto PromisesOf(const Adapter& adapter, const PeftConfig& config) {
  std::map<std::string, std::string> modules;  // Both with "*" for the layer.
  for (const auto& [matrix, update] : adapter.updates)
    modules.emplace(WithAnyLayer(matrix), WithAnyLayer(ModuleOf(update)));
  return [modules, config](const std::string& matrix) -> std::optional<std::string> {
    const auto like = modules.find(WithAnyLayer(matrix));
    if (like == modules.end()) return std::nullopt;
    const std::string module =
        absl::StrReplaceAll(like->second, {{"*", std::string(LayerIn(matrix))}});
    if (!config.Targets(module)) return std::nullopt;
    return kPeftPrefix + module + ".lora_A.weight";
  };
}

absl::StatusOr<Adapter> ReadPeftFolder(const std::filesystem::path& path) {
  if (std::error_code error; !exists(symlink_status(path / kPeftConfig, error)))
    return FileError(path, "is not an adapter: it has no ", kPeftConfig);
  ASSIGN_OR_RETURN(const PeftConfig config, PeftConfig::Read(path / kPeftConfig));
  Adapter adapter;
  adapter.path = path;
  adapter.base_model = config.base_model();
  ASSIGN_OR_RETURN(const Tensors stored, ReadLanguageTensors(path, {kPeftWeights}));
  for (const auto& [name, weight] : stored) {
    std::string own(absl::StripPrefix(name, kPeftPrefix));
    // Embedders are trained without their head, and so without its level of names.
    if (own.starts_with("layers.") || own.starts_with("embed_tokens.")) own.insert(0, "model.");
    if (!adapter.whole.emplace(std::move(own), weight).second)
      return FileError(path, "tensor ", Quoted(weight.name), " appears twice");
  }
  RETURN_IF_ERROR(PairUp(".lora_A.weight", ".lora_B.weight", adapter));
  RETURN_IF_ERROR(PairUp(".lora_embedding_A", ".lora_embedding_B", adapter));
  for (auto& [matrix, update] : adapter.updates) {
    const absl::StatusOr<float> scale = config.ScaleOf(ModuleOf(update), update.rank());
    if (!scale.ok())
      return FileError(path, "tensor ", Quoted(update.up.name), " ", scale.status().message());
    update.scale = *scale;
  }
  adapter.promised = PromisesOf(adapter, config);
  return adapter;
}

absl::StatusOr<Adapter> ReadGgufAdapter(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Gguf gguf, Gguf::Open(path));
  Settings settings(gguf);
  const auto text = [&](std::string_view key) {
    return settings.Find<std::string>({.gguf = key}).value_or("");
  };
  if (text("general.type") != "adapter") settings.Refuse("is not an adapter");
  if (const std::string type = text("adapter.type"); type != "lora")
    settings.RefuseAsUnsupported("adapters of type ", Quoted(type), " are not supported");
  if (settings.Has({.gguf = "adapter.alora.invocation_tokens"}))
    settings.RefuseAsUnsupported("\"adapter.alora.invocation_tokens\" is not supported");
  Adapter adapter;
  adapter.path = path;
  adapter.container = Container::kGguf;
  adapter.base_model = text("general.base_model.0.name");
  adapter.architecture = text("general.architecture");
  const float alpha = settings.Find<float>({.gguf = "adapter.lora.alpha"}).value_or(0);
  RETURN_IF_ERROR(settings.status());
  ASSIGN_OR_RETURN(adapter.whole, gguf.ReadTensors());
  RETURN_IF_ERROR(PairUp(".weight.lora_a", ".weight.lora_b", adapter));
  // To llama.cpp, an alpha of 0 means no scale.
  for (auto& [matrix, update] : adapter.updates)
    update.scale = alpha == 0 ? 1 : alpha / static_cast<float>(update.rank());
  return adapter;
}

}  // namespace

absl::StatusOr<Adapter> ReadAdapter(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors")
    return FileError(path, "holds only weights; give the folder that has its ", kPeftConfig);
  std::error_code error;  // Reported by the attempt to open a file.
  ASSIGN_OR_RETURN(Adapter adapter,
                   is_directory(path, error) ? ReadPeftFolder(path) : ReadGgufAdapter(path));
  if (adapter.updates.empty()) return FileError(path, "holds no LoRA matrices of a text model");
  return adapter;
}

}  // namespace isofuse
