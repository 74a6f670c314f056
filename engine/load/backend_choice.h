// What "auto" stands for. The back end decides the bits, so this looks only at the model and at the
// devices' kinds and total memory: never at what is free, nor at the caller's limits.
#pragma once

#include <string>
#include <vector>

#include "backends/contract/backend.h"
#include "graph/graph.h"

namespace isofuse {

struct BackendChoice {
  std::string name;
  std::vector<std::string> passed_over;  // A line for each better one: why it is not used.
};

// `cache_tokens` are those of the least default context.
BackendChoice ChooseBackend(const Graph& unfused, int cache_tokens, BackendOptions options);

// Why the CPU would clearly be faster than `gpu`; empty if it would not.
std::string WhyTheCpuIsFaster(const DeviceDescription& gpu, const Graph& unfused, int cache_tokens);

}  // namespace isofuse
