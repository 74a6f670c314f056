#pragma once

#include <cstddef>
#include <functional>

#include "graph/status.h"

namespace isofuse {

// How the engine watches a back end. When a hook gives an error, the back end frees what it has
// made and passes the error on.
struct BackendHooks {
  using Hook = std::function<absl::Status(size_t bytes)>;

  // Before each allocation of device memory.
  Hook before_allocation = [](size_t /*bytes*/) { return absl::OkStatus(); };
  // On the thread of Backend::Compile, as each further `bytes` of Weight::data reach the device.
  Hook after_weights = [](size_t /*bytes*/) { return absl::OkStatus(); };
};

}  // namespace isofuse
