// Qwen3: Llama's layers with a norm over each head of the queries and keys.
#include "models/families/family.h"
#include "models/families/qwen.h"

namespace isofuse {
namespace {

DecoderConfig ReadConfig(Settings& settings) {
  DecoderConfig config = ReadQwenConfig(settings, /*head_size=*/128);
  settings.Read({.folder = "attention_bias"}, config.qkv_bias);
  config.attention_output_bias = config.qkv_bias;
  return config;
}

ValueId Layer(Decoder& decoder, ValueId x) {
  Decoder::Qkv qkv = decoder.ProjectQkv(decoder.Norm(x, tensor::kAttentionNorm));
  qkv.q = decoder.HeadNorm(qkv.q, tensor::kQueryNorm);
  qkv.k = decoder.HeadNorm(qkv.k, tensor::kKeyNorm);
  x = decoder.Add(x, decoder.Attend(qkv));
  return decoder.Add(x, decoder.FeedForward(decoder.Norm(x, tensor::kFeedForwardNorm)));
}

}  // namespace

const Family kQwen3 = {{"qwen3", "qwen3"}, ReadConfig, Layer};

}  // namespace isofuse
