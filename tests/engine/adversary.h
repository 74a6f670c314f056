#pragma once

#include <cstdint>
#include <filesystem>

#include "isofuse/model.h"

namespace isofuse::testing {

// With a proposer that claims to cost nothing, so that it is always asked. It finds out the right
// tokens, and then often spoils one, withholds some or fails.
Model LoadWithAdversary(const std::filesystem::path& path, LoadOptions options, uint32_t seed);

}  // namespace isofuse::testing
