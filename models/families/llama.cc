// Llama 2 and 3, and models of the same shape, such as SmolLM2.
#include "models/families/family.h"

namespace isofuse {
namespace {

DecoderConfig ReadLlamaConfig(Settings& settings) {
  DecoderConfig config =
      ReadDecoderConfig(settings, {.feed_forward = 11008, .trained_context = 2048});
  settings.Read({.folder = "attention_bias"}, config.qkv_bias);
  config.attention_output_bias = config.qkv_bias;
  settings.Read({.folder = "mlp_bias"}, config.feed_forward_bias);
  if (config.container == Container::kGguf) ReadWindow(settings, config);
  // Conversion to GGUF interleaves the rows of each query and key head.
  if (config.container == Container::kGguf) config.pairing = ops::Pairing::kAdjacent;
  return config;
}

}  // namespace

const Family kLlama = {{"llama", "llama"}, ReadLlamaConfig, PreNormLayer};

}  // namespace isofuse
