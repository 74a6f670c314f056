// Gemma 2 and the text model of Gemma 3: a norm after each block as well as before it, GELU, and a
// sliding window in most layers. Gemma 2 caps its scores; Gemma 3 normalises heads instead.
#include "models/families/gemma.h"

#include <cmath>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

// The 27B model's scores have another scale than its head size gives, which GGUF omits.
void ReadGainsAndScale(Settings& settings, DecoderConfig& config, int layers_of_27b) {
  const bool folder = settings.container() == Container::kFolder;
  int divisor = 0;
  if (folder) {
    ReadSize(settings, {.folder = "query_pre_attn_scalar"}, kMaxWidth, divisor, 256);
  } else if (config.layers.size() == layers_of_27b) {
    divisor = config.width() / config.layers.front().attention.heads;
  }
  for (LayerConfig& layer : config.layers) {
    layer.attention.divisor = divisor;
    layer.norm.gain_offset = folder ? 1 : 0;  // The converter adds it.
  }
}

ValueId GemmaLayer(Network& net, const LayerConfig& layer, ValueId x) {
  const auto norm = [&](ValueId y, Name name) { return Norm(net, y, name, layer.norm); };
  const ValueId attended = SelfAttention(net, norm(x, tensor::kAttentionNorm), layer);
  x = net.builder.Add(x, norm(attended, gemma::kAfterAttention));
  const ValueId fed = FeedForward(net, norm(x, gemma::kBeforeFeedForward), layer.feed_forward);
  return net.builder.Add(x, norm(fed, gemma::kAfterFeedForward));
}

}  // namespace

DecoderConfig gemma::ReadConfig(Settings& settings, const Version& version) {
  DecoderConfig config = ReadDecoderConfig(settings, {.layers = version.layers,
                                                      .width = 2304,
                                                      .feed_forward = 9216,
                                                      .heads = 8,
                                                      .kv_heads = 4,
                                                      .head_size = 256,
                                                      .trained_context = version.trained_context,
                                                      .tied_head = true,
                                                      .activation = ops::Activation::kGelu,
                                                      .experts = version.experts,
                                                      .rope = version.rope,
                                                      .is_assistant = version.is_assistant});
  ReadWindows(settings, config, version.window, {.period = version.period});
  if (version.ends_in_full_layer) config.layers.back().attention.window = 0;
  ReadAttentionBias(settings, config);
  config.logit_cap = version.logit_cap;
  ReadPositive(settings, {"final_logit_softcapping", "*.final_logit_softcapping"}, config.logit_cap,
               /*may_be_off=*/true);
  config.embedding_scale = static_cast<float>(std::sqrt(config.width()));
  if (!version.rope.by_layer_type) return config;
  const RopeConfig window_rope = ReadWindowRopeConfig(settings);
  for (LayerConfig& layer : config.layers) {
    layer.attention.normed_heads = true;
    if (layer.attention.window > 0) layer.attention.rope = window_rope;
  }
  return config;
}

Recipe ReadGemma2(Settings& settings) {
  DecoderConfig config = gemma::ReadConfig(
      settings, {.trained_context = 8192, .rope = {}, .period = 2, .logit_cap = 30});
  ReadGainsAndScale(settings, config, /*layers_of_27b=*/46);
  float cap = 50;
  ReadPositive(settings, {"attn_logit_softcapping", "*.attn_logit_softcapping"}, cap,
               /*may_be_off=*/true);
  for (LayerConfig& layer : config.layers) layer.attention.soft_cap = cap;
  return DecoderRecipe(config, GemmaLayer);
}

Recipe ReadGemma3(Settings& settings) {
  // The converter leaves the window out if no layer has it.
  const bool gguf = settings.container() == Container::kGguf;
  DecoderConfig config = gemma::ReadConfig(settings, {.window = gguf ? 0 : 4096});
  ReadGainsAndScale(settings, config, /*layers_of_27b=*/62);
  return DecoderRecipe(config, GemmaLayer);
}

}  // namespace isofuse
