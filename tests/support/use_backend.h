#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>

#include "backends/registry/registry.h"
#include "tests/support/devices.h"

namespace isofuse::testing {

// For a test's SetUp: skips it if the back end has no device. A Vulkan device then stays open until
// the last test, so that they share it and its pipelines.
inline void UseBackend(const std::string& name) {
  class Holder : public ::testing::EmptyTestEventListener {
   public:
    explicit Holder(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}
    void OnTestProgramEnd(const ::testing::UnitTest& /*tests*/) override { backend_.reset(); }

   private:
    std::unique_ptr<Backend> backend_;
  };

  if (const auto devices = ListDevices(name); !devices.ok())
    return LackDevice(name, std::string(devices.status().message()));
  static bool held = false;
  if (name != "vulkan" || std::exchange(held, true)) return;
  auto backend = OpenBackend({.name = name});
  ASSERT_TRUE(backend.ok()) << backend.status();
  ::testing::UnitTest::GetInstance()->listeners().Append(new Holder(*std::move(backend)));
}

}  // namespace isofuse::testing
