#pragma once

#include <string>
#include <vector>

#include "graph/status.h"

namespace isofuse::audio {

// The mean of a file's channels at `rate` samples a second; never empty. "-" is standard input.
absl::StatusOr<std::vector<float>> ReadMono(const std::string& path, int rate, int max_hours);

}  // namespace isofuse::audio
