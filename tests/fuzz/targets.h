// One fuzz target for each kind of file that the library parses itself.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"

namespace isofuse::testing {

struct FuzzTarget {
  const char* name;
  std::vector<std::string> (*seeds)();  // Inputs that `read` accepts.
  // Uses the input as a model would. A refusal has to be one line, and nothing may throw.
  absl::Status (*read)(std::string_view input);
};

std::span<const FuzzTarget> FuzzTargets();

}  // namespace isofuse::testing
