// Mistral: Llama's layers, in some versions with a sliding window. In GGUF it is called "llama".
#include "models/families/family.h"

namespace isofuse {
namespace {

DecoderConfig ReadMistralConfig(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(
      settings,
      {.feed_forward = 14336, .kv_heads = 8, .trained_context = 131072, .sliding_window = 4096});
  ReadWindow(settings, config);
  return config;
}

}  // namespace

const Family kMistral = {{.folder = "mistral"}, ReadMistralConfig, PreNormLayer};

}  // namespace isofuse
