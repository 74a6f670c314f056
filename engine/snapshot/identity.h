#pragma once

#include <cstdint>

#include "engine/load/blueprint.h"

namespace isofuse {

// What ties a snapshot to the model that wrote it.
struct Identity {
  // Stands for the weights. Tokens are only worth continuing on the same.
  uint64_t model = 0;
  // Stands for all else that decides the bytes of a cache page: the back end, the kind of device,
  // the build, the context and the fused graph. 0 if that cannot be told.
  uint64_t cache = 0;
};

Identity Identify(const Blueprint& blueprint);

}  // namespace isofuse
