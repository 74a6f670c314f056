#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "backends/registry/registry.h"
#include "backends/vulkan/driver/device_facts.h"
#include "tests/support/devices.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace isofuse::vulkan {

using testing::FailsWith;

inline DeviceFacts Radeon6800() {
  return {
      .name = "RX 6800", .vendor = kAmd, .subgroup = 64, .min_subgroup = 32, .max_subgroup = 64};
}

// Sets a variable of the environment for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// For tests that need a device. Each starts with no start-up cache.
class OnVulkan : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto devices = isofuse::ListDevices("vulkan");
    if (!devices.ok())
      return testing::LackDevice("vulkan", std::string(devices.status().message()));
  }

  static std::unique_ptr<Backend> Opened(const std::string& settings = "") {
    return OpenBackend({.name = "vulkan", .settings = settings}).value();
  }

  const testing::ScratchFolder caches_;
  const ScopedVariable cache_home_{"XDG_CACHE_HOME", caches_.path()};
};

}  // namespace isofuse::vulkan
