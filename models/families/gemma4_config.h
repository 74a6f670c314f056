#pragma once

#include "models/families/gemma.h"

namespace isofuse {

struct Gemma4Config {
  DecoderConfig decoder;
  int cached_layers = 0;        // The leading ones, which have keys and values of their own.
  int layer_input = 0;          // The width of a layer's own embedding; 0 for none.
  bool keys_as_values = false;  // In layers without a window. GGUF tells only by its tensors.
};

inline bool HasWindow(const LayerConfig& layer) { return layer.attention.window > 0; }

// `version` and `layer_input` are the defaults.
Gemma4Config ReadGemma4Config(Settings& settings, gemma::Version version, int layer_input);

}  // namespace isofuse
