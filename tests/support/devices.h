#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace isofuse::testing {

// Skips the test, or fails it if ISOFUSE_REQUIRE_BACKENDS names the back end. A run on a machine
// whose driver is broken would otherwise pass.
inline void LackDevice(const std::string& backend, const std::string& cause) {
  const char* required = std::getenv("ISOFUSE_REQUIRE_BACKENDS");
  if (required != nullptr && std::string(required).find(backend) != std::string::npos) {
    FAIL() << backend << " is required: " << cause;
  }
  GTEST_SKIP() << cause;
}

}  // namespace isofuse::testing
