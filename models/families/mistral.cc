// Mistral: Llama's layers, in some versions with a sliding window. In GGUF it is called "llama".
#include "models/families/family.h"

namespace isofuse {
namespace {

DecoderConfig ReadConfig(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(
      settings,
      {.feed_forward = 14336, .kv_heads = 8, .trained_context = 131072, .sliding_window = 4096});
  settings.Read({.folder = "sliding_window"}, config.sliding_window);
  return config;
}

}  // namespace

const Family kMistral = {{.folder = "mistral"}, ReadConfig, PreNormLayer};

}  // namespace isofuse
