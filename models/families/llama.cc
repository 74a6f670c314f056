// Llama 2 and 3, and the families with its layers: Mistral, Ministral, SmolLM3, and Mixtral, which
// has experts. In GGUF, Mistral and Mixtral are called "llama" too.
#include <utility>
#include <vector>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

constexpr int kMistralWindow = 4096;

DecoderConfig ReadLlamaConfig(Settings& settings, const DecoderDefaults& defaults) {
  DecoderConfig config = ReadDecoderConfig(settings, defaults);
  ReadAttentionBias(settings, config);
  for (LayerConfig& layer : config.layers) {
    settings.Read({.folder = "mlp_bias"}, layer.feed_forward.bias);
    layer.attention.interleaved_in_gguf = true;
    if (auto& rope = layer.attention.rope; rope && settings.container() == Container::kGguf)
      rope->pairing = ops::Pairing::kAdjacent;
  }
  return config;
}

// The converter drops its window. Later versions, and Llama 3 of the same shape, have another base.
bool IsFirstMistral(const DecoderConfig& config) {
  const LayerConfig& layer = config.layers.front();
  const AttentionConfig& attention = layer.attention;
  return config.layers.size() == 32 && layer.width == 4096 && layer.feed_forward.width == 14336 &&
         attention.heads == 32 && attention.kv_heads == 8 && attention.rope &&
         attention.rope->base == 10000 && attention.rope->scaling == RopeScaling::kNone;
}

ValueId MixtralLayer(Network& net, const LayerConfig& layer, ValueId x) {
  constexpr ExpertNames kPublished = {
      .router = {"model.layers.*.block_sparse_moe.gate", tensor::kRouter.gguf},
      .gate = "model.layers.*.block_sparse_moe.experts.#.w1",
      .up = "model.layers.*.block_sparse_moe.experts.#.w3",
      .down = "model.layers.*.block_sparse_moe.experts.#.w2"};
  const bool renamed = net.tensors.IsInSomeLayer(tensor::kRouter);  // By transformers 5.
  ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  x = net.builder.Add(x, SelfAttention(net, normed, layer));
  normed = Norm(net, x, tensor::kFeedForwardNorm, layer.norm);
  return net.builder.Add(
      x, MixtureOfExperts(net, normed, layer, renamed ? ExpertNames() : kPublished));
}

}  // namespace

Recipe ReadLlama(Settings& settings) {
  if (settings.Find<int>({.gguf = "*.expert_count"}) > 0) return ReadMixtral(settings);
  DecoderConfig config =
      ReadLlamaConfig(settings, {.feed_forward = 11008, .trained_context = 2048});
  if (settings.container() == Container::kGguf)
    ReadWindows(settings, config, IsFirstMistral(config) ? kMistralWindow : 0);
  return DecoderRecipe(config, PreNormLayer);
}

Recipe ReadMistral(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(
      settings, {.feed_forward = 14336, .kv_heads = 8, .trained_context = 131072});
  ReadWindows(settings, config, kMistralWindow);
  for (LayerConfig& layer : config.layers) layer.attention.interleaved_in_gguf = true;
  return DecoderRecipe(config, PreNormLayer);
}

Recipe ReadMinistral3(Settings& settings) {
  if (settings.container() == Container::kFolder && !settings.Has({.folder = "rope_parameters"}))
    settings.Refuse("key \"rope_parameters\" is missing");
  DecoderConfig config = ReadLlamaConfig(settings, {.layers = 34,
                                                    .feed_forward = 14336,
                                                    .kv_heads = 8,
                                                    .head_size = 128,
                                                    .trained_context = 262144,
                                                    .norm_epsilon = 1e-5f});
  ReadWindows(settings, config, 0);
  return DecoderRecipe(config, PreNormLayer);
}

Recipe ReadMixtral(Settings& settings) {
  DecoderConfig config = ReadLlamaConfig(settings, {.feed_forward = 14336,
                                                    .kv_heads = 8,
                                                    .trained_context = 131072,
                                                    .norm_epsilon = 1e-5f,
                                                    .experts = {.count = 8, .used = 2},
                                                    .rope = {.base = 1e6}});
  ReadWindows(settings, config, 0);
  return DecoderRecipe(config, MixtralLayer);
}

// Some layers have no RoPE. It is those that get the window, if one is asked for.
Recipe ReadSmolLm3(Settings& settings) {
  DecoderConfig config = ReadLlamaConfig(settings, {.layers = 36,
                                                    .width = 2048,
                                                    .feed_forward = 11008,
                                                    .heads = 16,
                                                    .kv_heads = 4,
                                                    .trained_context = 32768,
                                                    .tied_head = true,
                                                    .rope = {.base = 2e6}});
  const bool listed = settings.Has({.folder = "layer_types"});
  if (listed || settings.Find<bool>({.folder = "use_sliding_window"}).value_or(false))
    ReadWindows(settings, config, 0);
  int period = 4;
  ReadSize(settings, {.folder = "no_rope_layer_interval"}, kMaxLayers, period);
  const int layers = static_cast<int>(config.layers.size());
  const std::vector<int> rotated =
      settings.FindPerLayer({"no_rope_layers", "*.attention.rope_pattern"}, layers);
  for (int i = 0; i < layers; ++i) {
    AttentionConfig& attention = config.layers[i].attention;
    if (rotated.empty() ? (i + 1) % period == 0 : rotated[i] == 0) attention.rope.reset();
    if (attention.rope && !listed) attention.window = 0;
  }
  return DecoderRecipe(config, PreNormLayer);
}

}  // namespace isofuse
