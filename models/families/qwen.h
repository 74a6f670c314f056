#pragma once

#include "models/families/config.h"

namespace isofuse {

// The window is off unless asked for. The first layers of a dense model then do without it.
inline void ReadQwenWindow(Settings& settings, DecoderConfig& config) {
  if (!settings.Find<bool>({.folder = "use_sliding_window"}).value_or(false)) return;
  config.sliding_window = 4096;
  const int leading = settings.Find<int>({.folder = "max_window_layers"}).value_or(28);
  ReadWindow(settings, config, config.experts.count > 0 ? 0 : leading);
}

}  // namespace isofuse
