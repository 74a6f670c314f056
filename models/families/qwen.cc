// Llama's layers with biases on queries, keys and values (Qwen2, Qwen2.5), or with a norm over each
// head of the queries and keys (Qwen3). Qwen3-MoE has experts in the layers without a dense block.
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

// The window is off unless asked for. The first layers of a dense model then do without it.
DecoderConfig ReadQwenConfig(Settings& settings, const DecoderDefaults& defaults) {
  DecoderConfig config = ReadDecoderConfig(settings, defaults);
  if (settings.Find<bool>({.folder = "use_sliding_window"}).value_or(false)) {
    const int leading = settings.Find<int>({.folder = "max_window_layers"}).value_or(28);
    ReadWindows(settings, config, 4096, {.leading = defaults.experts.count > 0 ? 0 : leading});
  }
  return config;
}

DecoderConfig ReadQwen3Config(Settings& settings, const DecoderDefaults& defaults) {
  DecoderConfig config = ReadQwenConfig(settings, defaults);
  ReadAttentionBias(settings, config);
  for (LayerConfig& layer : config.layers) layer.attention.normed_heads = true;
  return config;
}

ValueId Qwen3MoeLayer(Network& net, const LayerConfig& layer, ValueId x) {
  if (net.tensors.Find(tensor::kGate)) return PreNormLayer(net, layer, x);
  ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  x = net.builder.Add(x, SelfAttention(net, normed, layer));
  normed = Norm(net, x, tensor::kFeedForwardNorm, layer.norm);
  return net.builder.Add(x, MixtureOfExperts(net, normed, layer));
}

}  // namespace

Recipe ReadQwen2(Settings& settings) {
  DecoderConfig config =
      ReadQwenConfig(settings, {.feed_forward = 22016, .kv_heads = 32, .trained_context = 32768});
  for (LayerConfig& layer : config.layers) layer.attention.qkv_bias = true;
  return DecoderRecipe(config, PreNormLayer);
}

Recipe ReadQwen3(Settings& settings) {
  constexpr DecoderDefaults kDefaults = {
      .feed_forward = 22016, .kv_heads = 32, .head_size = 128, .trained_context = 32768};
  Recipe recipe = DecoderRecipe(ReadQwen3Config(settings, kDefaults), PreNormLayer);
  recipe.retrieves_as = Retriever::kDecoder;
  return recipe;
}

Recipe ReadQwen3Moe(Settings& settings) {
  constexpr DecoderDefaults kDefaults = {
      .layers = 24,
      .width = 2048,
      .feed_forward = 6144,
      .kv_heads = 4,
      .trained_context = 32768,
      .experts = {.count = 128, .used = 8, .width = 768, .renormalise = false}};
  return DecoderRecipe(ReadQwen3Config(settings, kDefaults), Qwen3MoeLayer);
}

}  // namespace isofuse
