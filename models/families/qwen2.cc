// Qwen2 and Qwen2.5: Llama's layers with biases on queries, keys and values.
#include "models/families/family.h"
#include "models/families/qwen.h"

namespace isofuse {
namespace {

DecoderConfig ReadConfig(Settings& settings) {
  DecoderConfig config = ReadQwenConfig(settings, /*head_size=*/0);
  config.qkv_bias = true;
  return config;
}

}  // namespace

const Family kQwen2 = {{"qwen2", "qwen2"}, ReadConfig, PreNormLayer};

}  // namespace isofuse
