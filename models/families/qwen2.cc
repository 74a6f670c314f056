// Qwen2 and Qwen2.5: Llama's layers with biases on queries, keys and values.
#include "models/families/family.h"
#include "models/families/qwen.h"

namespace isofuse {
namespace {

DecoderConfig ReadQwen2Config(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(
      settings, {.feed_forward = 22016, .kv_heads = 32, .trained_context = 32768});
  ReadQwenWindow(settings, config);
  config.qkv_bias = true;
  return config;
}

}  // namespace

const Family kQwen2 = {{"qwen2", "qwen2"}, ReadQwen2Config, PreNormLayer};

}  // namespace isofuse
