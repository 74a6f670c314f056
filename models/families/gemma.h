// What the generations of Gemma share.
#pragma once

#include "models/blocks/config.h"

namespace isofuse::gemma {

inline constexpr Name kAfterAttention = {"model.layers.*.post_attention_layernorm",
                                         "blk.*.post_attention_norm"};
inline constexpr Name kBeforeFeedForward = {"model.layers.*.pre_feedforward_layernorm",
                                            "blk.*.ffn_norm"};
inline constexpr Name kAfterFeedForward = {"model.layers.*.post_feedforward_layernorm",
                                           "blk.*.post_ffw_norm"};

struct Version {
  int layers = 26;
  int trained_context = 131072;
  RopeDefaults rope = {.base = 1e6, .by_layer_type = true};
  int window = 4096;
  int period = 6;  // Of the layers that do without the window.
  bool ends_in_full_layer = false;
  float logit_cap = 0;
  ExpertsConfig experts;
  bool is_assistant = false;
};

DecoderConfig ReadConfig(Settings& settings, const Version& version);

}  // namespace isofuse::gemma
