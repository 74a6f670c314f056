#pragma once

#include "models/families/config.h"

namespace isofuse {

// What Qwen2 and Qwen3 share. `head_size` is the default; 0 means width / heads.
inline DecoderConfig ReadQwenConfig(Settings& settings, int head_size) {
  DecoderConfig config = ReadDecoderConfig(
      settings,
      {.feed_forward = 22016, .kv_heads = 32, .head_size = head_size, .trained_context = 32768});
  if (settings.Find<bool>({.folder = "use_sliding_window"}).value_or(false)) {
    config.sliding_window = 4096;
    settings.Read({.folder = "sliding_window"}, config.sliding_window);
  }
  return config;
}

}  // namespace isofuse
