// Gemma 2 and the text model of Gemma 3: a norm after each block as well as before it, GELU, and a
// sliding window in most layers. Gemma 2 caps its scores; Gemma 3 normalises heads instead.
#include <cmath>

#include "models/families/family.h"

namespace isofuse {
namespace {

constexpr Name kAfterAttention = {"model.layers.*.post_attention_layernorm",
                                  "blk.*.post_attention_norm"};
constexpr Name kBeforeFeedForward = {"model.layers.*.pre_feedforward_layernorm", "blk.*.ffn_norm"};
constexpr Name kAfterFeedForward = {"model.layers.*.post_feedforward_layernorm",
                                    "blk.*.post_ffw_norm"};

struct GemmaVersion {
  int period;         // Of the layers that do without the window.
  int layers_of_27b;  // Its scores have another scale than its head size gives, which GGUF omits.
};

DecoderConfig GemmaDefaults() {
  return {.layers = 26,
          .width = 2304,
          .feed_forward = 9216,
          .heads = 8,
          .kv_heads = 4,
          .head_size = 256,
          .sliding_window = 4096,
          .tied_head = true,
          .activation = ops::Activation::kGelu};
}

DecoderConfig ReadGemmaConfig(Settings& settings, const DecoderConfig& defaults,
                              GemmaVersion version) {
  DecoderConfig config = ReadDecoderConfig(settings, defaults);
  settings.Read({"sliding_window_pattern", "*.attention.sliding_window_pattern"}, version.period);
  ReadWindow(settings, config, /*leading=*/0, version.period);
  ReadPositive(settings, {"final_logit_softcapping", "*.final_logit_softcapping"}, config.logit_cap,
               /*may_be_off=*/true);
  settings.Read({.folder = "attention_bias"}, config.qkv_bias);
  config.attention_output_bias = config.qkv_bias;
  config.embedding_scale = static_cast<float>(std::sqrt(config.width));
  if (config.container == Container::kFolder) {
    config.gain_offset = 1;  // The converter adds it.
    config.attention_divisor = 256;
    ReadSize(settings, {.folder = "query_pre_attn_scalar"}, kMaxWidth, config.attention_divisor);
  } else if (config.layers == version.layers_of_27b) {
    config.attention_divisor = config.width / config.heads;
  }
  return config;
}

DecoderConfig ReadGemma2Config(Settings& settings) {
  DecoderConfig defaults = GemmaDefaults();
  defaults.trained_context = 8192;
  defaults.attention_cap = 50;
  defaults.logit_cap = 30;
  DecoderConfig config = ReadGemmaConfig(settings, defaults, {.period = 2, .layers_of_27b = 46});
  ReadPositive(settings, {"attn_logit_softcapping", "*.attn_logit_softcapping"},
               config.attention_cap, /*may_be_off=*/true);
  return config;
}

DecoderConfig ReadGemma3Config(Settings& settings) {
  DecoderConfig defaults = GemmaDefaults();
  defaults.trained_context = 131072;
  defaults.rope.base = 1e6;
  defaults.window_rope = RopeConfig{.base = 1e4};
  // The converter leaves the window out if no layer has it.
  if (settings.container() == Container::kGguf) defaults.sliding_window = 0;
  return ReadGemmaConfig(settings, defaults, {.period = 6, .layers_of_27b = 62});
}

template <bool kNormsHeads>
ValueId GemmaLayer(Decoder& decoder, ValueId x) {
  const Decoder::Qkv qkv = decoder.ProjectQkv(decoder.Norm(x, tensor::kAttentionNorm));
  const ValueId attended = decoder.Attend(kNormsHeads ? decoder.NormHeads(qkv) : qkv);
  x = decoder.Add(x, decoder.Norm(attended, kAfterAttention));
  const ValueId fed = decoder.FeedForward(decoder.Norm(x, kBeforeFeedForward));
  return decoder.Add(x, decoder.Norm(fed, kAfterFeedForward));
}

}  // namespace

const Family kGemma2 = {{"gemma2", "gemma2"}, ReadGemma2Config, GemmaLayer<false>};
const Family kGemma3 = {{"gemma3_text", "gemma3"}, ReadGemma3Config, GemmaLayer<true>};

}  // namespace isofuse
