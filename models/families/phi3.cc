// Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llama's layers with joined matrices. Some have a sliding
// window, LongRoPE, or RoPE on part of a head.
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

ValueId Phi3Layer(Network& net, const LayerConfig& layer, ValueId x) {
  constexpr AttentionNames kAttention = {.joined = tensor::kQkv, .always_joined = true};
  constexpr FeedForwardNames kFeedForward = {
      .gate = {}, .up = {"model.layers.*.mlp.gate_up_proj", "blk.*.ffn_up"}};
  ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  x = net.builder.Add(x, SelfAttention(net, normed, layer, kAttention));
  normed = Norm(net, x, tensor::kFeedForwardNorm, layer.norm);
  return net.builder.Add(x, FeedForward(net, normed, layer.feed_forward, kFeedForward));
}

}  // namespace

Recipe ReadPhi3(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(settings, {.width = 3072,
                                                      .feed_forward = 8192,
                                                      .trained_context = 4096,
                                                      .norm_epsilon = 1e-5f,
                                                      .rope = {.share = 1}});
  // Early GGUF files of the 4k models lack their window.
  const bool early = settings.container() == Container::kGguf && config.trained_context == 4096;
  ReadWindows(settings, config, early ? 2047 : 0);
  // The converter does not name the scaling. Only models with LongRoPE get this key.
  const bool long_rope = settings.Has({.gguf = "*.rope.scaling.attn_factor"});
  for (LayerConfig& layer : config.layers) {
    if (auto& rope = layer.attention.rope; rope && long_rope)
      rope->scaling = RopeScaling::kLongRope;
  }
  return DecoderRecipe(config, Phi3Layer);
}

}  // namespace isofuse
