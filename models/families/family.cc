#include "models/families/family.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"

namespace isofuse {
namespace {

struct Family {
  Name name;  // "model_type" in config.json, and "general.architecture" in GGUF.
  Recipe (*read)(Settings& settings);
};

// Of those that GGUF calls by one name, the first reads its files.
constexpr auto kFamilies = std::to_array<Family>({
    {{"bert", "bert"}, ReadBert},
    {{"gemma2", "gemma2"}, ReadGemma2},
    {{"gemma3_text", "gemma3"}, ReadGemma3},
    {{"gemma4_text", "gemma4"}, ReadGemma4},
    {{"gemma4_unified_text", "gemma4"}, ReadGemma4Unified},
    {{"gpt2", "gpt2"}, ReadGpt2},
    {{"gpt_oss", "gpt-oss"}, ReadGptOss},
    {{"lfm2", "lfm2"}, ReadLfm2},
    {{"llama", "llama"}, ReadLlama},
    {{"ministral", "llama"}, ReadMistral},
    {{"ministral3", "mistral3"}, ReadMinistral3},
    {{"mistral", "llama"}, ReadMistral},
    {{"mixtral", "llama"}, ReadMixtral},
    {{"phi3", "phi3"}, ReadPhi3},
    {{"qwen2", "qwen2"}, ReadQwen2},
    {{"qwen3", "qwen3"}, ReadQwen3},
    {{"qwen3_moe", "qwen3moe"}, ReadQwen3Moe},
    {{"qwen3_5_text", "qwen35"}, ReadQwen35},
    {{"qwen3_5_moe_text", "qwen35moe"}, ReadQwen35Moe},
    {{"smollm3", "smollm3"}, ReadSmolLm3},
    {{"xlm-roberta", "bert"}, ReadXlmRoberta},
});

const Family* FindFamily(Settings& settings) {
  constexpr Name kKey = {"model_type", "general.architecture"};
  const std::optional<std::string> wanted = settings.Find<std::string>(kKey);
  if (!wanted) {
    settings.Refuse("key ", Quoted(settings.Key(kKey)), " is missing");
    return nullptr;
  }
  std::vector<std::string> supported;
  for (const Family& family : kFamilies) {
    const std::string_view name = family.name.in(settings.container());
    if (name.empty() || std::ranges::count(supported, name) > 0) continue;
    if (name == *wanted) return &family;
    supported.emplace_back(name);
  }
  settings.RefuseAsUnsupported("architecture ", Quoted(*wanted),
                               " is not supported (supported: ", absl::StrJoin(supported, ", "),
                               ")");
  return nullptr;
}

// FP8 and MXFP4 weights are told by their tensors. Activations are never rounded to match.
void CheckQuantisation(Settings& settings) {
  if (!settings.Has({.folder = "quantization_config"})) return;
  const auto find = [&](const std::string& key) {
    return settings.Find<std::string>({.folder = "quantization_config/" + key}).value_or("");
  };
  const std::string method = find("quant_method");
  const bool floats = method == "compressed-tensors" && find("format") == "float-quantized" &&
                      settings.KeysOf("quantization_config/transform_config").empty();
  if (method != "fp8" && method != "mxfp4" && !floats) {
    settings.RefuseAsUnsupported("the quantization_config ", Quoted(method),
                                 " is not supported (supported: FP8, MXFP4); use a GGUF file");
  }
  for (const int side : settings.FindList<int>("quantization_config/weight_block_size")) {
    if (!std::has_single_bit(static_cast<unsigned>(side)))
      settings.RefuseAsUnsupported("\"weight_block_size\" is not made of powers of two");
  }
}

}  // namespace

ModelDescription DescribeDecoder(const DecoderConfig& config) {
  const auto attending = std::ranges::find(config.layers, false, &LayerConfig::recurrent);
  const LayerConfig& layer = attending == config.layers.end() ? config.layers.front() : *attending;
  std::vector<int> windows;
  windows.reserve(config.layers.size());
  for (const LayerConfig& each : config.layers) windows.push_back(each.attention.window);
  return {.layers = static_cast<int>(config.layers.size()),
          .width = layer.width,
          .heads = layer.attention.heads,
          .kv_heads = layer.attention.kv_heads,
          .head_size = layer.attention.head_size,
          .trained_context = config.trained_context,
          .max_context = kMaxContext,
          .windows = std::move(windows)};
}

Recipe DecoderRecipe(const DecoderConfig& config, EmitLayer emit) {
  Recipe recipe = {.description = DescribeDecoder(config)};
  for (const LayerConfig& layer : config.layers) {
    if (const auto& rope = layer.attention.rope; rope && rope->scaling == RopeScaling::kLongRope)
      recipe.short_rope_context = rope->original_context;
  }
  recipe.build = [config, emit = std::move(emit)](Network net) {
    return BuildDecoder(std::move(net), config, emit);
  };
  return recipe;
}

absl::StatusOr<Recipe> ReadLanguageModel(Settings& settings) {
  if (NamesAssistant(settings)) {
    settings.Refuse("is an assistant, not a model; give it as the draft (--draft) to its model");
    return settings.status();
  }
  const Family* family = FindFamily(settings);
  if (family == nullptr) return settings.status();
  CheckQuantisation(settings);
  Recipe recipe = family->read(settings);
  RETURN_IF_ERROR(settings.status());
  recipe.description.family = family->name.folder;
  recipe.description.gguf_architecture = family->name.gguf;
  return recipe;
}

}  // namespace isofuse
