// Qwen3: Llama's layers with a norm over each head of the queries and keys. Qwen3-MoE has a mixture
// of experts as the feed-forward block of those layers that have a router.
#include "models/families/family.h"
#include "models/families/qwen.h"

namespace isofuse {
namespace {

DecoderConfig ReadQwen3Config(Settings& settings, const DecoderConfig& defaults) {
  DecoderConfig config = ReadDecoderConfig(settings, defaults);
  ReadQwenWindow(settings, config);
  settings.Read({.folder = "attention_bias"}, config.qkv_bias);
  config.attention_output_bias = config.qkv_bias;
  return config;
}

DecoderConfig ReadDenseConfig(Settings& settings) {
  return ReadQwen3Config(
      settings,
      {.feed_forward = 22016, .kv_heads = 32, .head_size = 128, .trained_context = 32768});
}

DecoderConfig ReadMoeConfig(Settings& settings) {
  return ReadQwen3Config(settings, {.layers = 24,
                                    .width = 2048,
                                    .feed_forward = 6144,
                                    .kv_heads = 4,
                                    .trained_context = 32768,
                                    .experts = {.count = 128, .used = 8, .feed_forward = 768}});
}

ValueId AddAttention(Decoder& decoder, ValueId x) {
  const Decoder::Qkv qkv = decoder.ProjectQkv(decoder.Norm(x, tensor::kAttentionNorm));
  return decoder.Add(x, decoder.Attend(decoder.NormHeads(qkv)));
}

ValueId DenseLayer(Decoder& decoder, ValueId x) {
  x = AddAttention(decoder, x);
  return decoder.Add(x, decoder.FeedForward(decoder.Norm(x, tensor::kFeedForwardNorm)));
}

ValueId MoeLayer(Decoder& decoder, ValueId x) {
  if (!decoder.Has(tensor::kRouter)) return DenseLayer(decoder, x);
  x = AddAttention(decoder, x);
  return decoder.Add(x, decoder.MixtureOfExperts(decoder.Norm(x, tensor::kFeedForwardNorm)));
}

}  // namespace

const Family kQwen3 = {{"qwen3", "qwen3"}, ReadDenseConfig, DenseLayer};
const Family kQwen3Moe = {{"qwen3_moe", "qwen3moe"}, ReadMoeConfig, MoeLayer};

}  // namespace isofuse
