#pragma once

#include <cstdint>

#include "engine/load/blueprint.h"

namespace isofuse {

// What ties a snapshot to the model that wrote it.
struct Identity {
  // Stands for the weights. Tokens are only worth continuing on the same.
  uint64_t model = 0;
  // Stands for all else that decides the bytes of a cache page: the context, the fused graph and,
  // unless the device is portable, the back end, the kind of device and the build. 0 if that cannot
  // be told.
  uint64_t cache = 0;
};

Identity Identify(const Blueprint& blueprint);

}  // namespace isofuse
