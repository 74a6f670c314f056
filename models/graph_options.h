#pragma once

#include "graph/formats.h"

namespace isofuse {

// The user's choices that change what a model computes. LoadOptions describes them.
struct GraphOptions {
  Format cache_format = Format::kF16;
  bool long_rope = false;
};

}  // namespace isofuse
