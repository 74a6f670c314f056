#include "models/families/gemma4_config.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"

namespace isofuse {
namespace {

void ReadWindowHeads(Settings& settings, DecoderConfig& config) {
  int size = 0;
  ReadSize(settings, {.gguf = "*.attention.key_length_swa"}, kMaxHeadSize, size);
  for (const char* key : {"*.attention.value_length_swa", "*.rope.dimension_count_swa"}) {
    if (settings.Find<int>({.gguf = key}).value_or(size) != size)
      settings.RefuseAsUnsupported(Quoted(settings.Key({.gguf = key})),
                                   " differs from the head size");
  }
  for (LayerConfig& layer : config.layers) {
    if (HasWindow(layer)) layer.attention.head_size = size;
  }
}

// As published.
void ReadGlobalHeads(Settings& settings, Gemma4Config& config) {
  for (LayerConfig& layer : config.decoder.layers) {
    if (HasWindow(layer)) continue;
    AttentionConfig& attention = layer.attention;
    attention.head_size = 512;
    ReadSize(settings, {"global_head_dim"}, kMaxHeadSize, attention.head_size);
    if (config.keys_as_values && settings.Has({"num_global_key_value_heads"}))
      ReadSize(settings, {"num_global_key_value_heads"}, kMaxHeads, attention.kv_heads);
  }
}

// As transformers saves them.
void ReadListedHeads(Settings& settings, DecoderConfig& config) {
  for (const std::string& number : settings.KeysOf("per_layer_config")) {
    const std::string object = "per_layer_config/" + number;
    size_t index = 0;
    if (!absl::SimpleAtoi(number, &index) || index >= config.layers.size())
      return settings.Refuse(Quoted(object), " names no layer");
    AttentionConfig& attention = config.layers[index].attention;
    ReadSize(settings, {object + "/head_dim"}, kMaxHeadSize, attention.head_size);
    ReadSize(settings, {object + "/num_key_value_heads"}, kMaxHeads, attention.kv_heads);
    for (const std::string& key : settings.KeysOf(object)) {
      if (key != "head_dim" && key != "num_key_value_heads")
        settings.RefuseAsUnsupported(Quoted(key), " for a single layer is not supported");
    }
  }
}

void ReadSharing(Settings& settings, Gemma4Config& config) {
  std::vector<LayerConfig>& layers = config.decoder.layers;
  const int shared =
      settings.Find<int>({"num_kv_shared_layers", "*.attention.shared_kv_layers"}).value_or(0);
  if (shared < 0 || shared >= layers.size())
    return settings.Refuse(shared, " of ", layers.size(), " layers cannot share caches");
  config.cached_layers = static_cast<int>(layers.size()) - shared;
  const bool double_wide = settings.Find<bool>({"use_double_wide_mlp"}).value_or(false);
  const auto cached = std::span(layers).first(config.cached_layers);
  for (LayerConfig& layer : std::span(layers).last(shared)) {
    if (double_wide) layer.feed_forward.width *= 2;
    if (std::ranges::count(cached, HasWindow(layer), HasWindow) == 0)
      settings.Refuse("layer ", layer.index, " has no earlier layer of its type to share with");
  }
}

}  // namespace

Gemma4Config ReadGemma4Config(Settings& settings, gemma::Version version, int layer_input) {
  const bool folder = settings.container() == Container::kFolder;
  version.layers = 30;
  version.ends_in_full_layer = folder;
  if (settings.Find<bool>({"enable_moe_block"}).value_or(false) ||
      settings.Find<int>({.gguf = "*.expert_count"}) > 0) {
    version.experts = {.count = 1};
  }
  Gemma4Config config = {.decoder = gemma::ReadConfig(settings, version),
                         .layer_input = layer_input};
  settings.Read({"attention_k_eq_v"}, config.keys_as_values);
  settings.Read({"hidden_size_per_layer_input", "*.embedding_length_per_layer_input"},
                config.layer_input);
  if (config.layer_input < 0 || config.layer_input > kMaxWidth / kMaxLayers)
    settings.Refuse("a layer's own embedding cannot be ", config.layer_input, " wide");
  if (!folder) {
    ReadWindowHeads(settings, config.decoder);
  } else if (settings.Has({"per_layer_config"})) {
    ReadListedHeads(settings, config.decoder);
  } else {
    ReadGlobalHeads(settings, config);
  }
  if (!version.is_assistant) ReadSharing(settings, config);
  if (folder && !settings.Has({"rope_parameters/full_attention"}))
    settings.Refuse("key \"rope_parameters/full_attention\" is missing");
  for (LayerConfig& layer : config.decoder.layers) {
    layer.attention.divisor = 1;
    CheckHeads(settings, layer.attention);
  }
  return config;
}

}  // namespace isofuse
