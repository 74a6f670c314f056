// The op suite. Every test runs on every back end that has a device here, and is named after it:
// --gtest_filter='*/cuda' picks one.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <utility>

#include "backends/registry/registry.h"
#include "tests/backends/op_check.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {

class BackendTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Backend& backend() const { return *backend_; }

  // Makes `value` an output of the graph, and puts that through Check.
  void Expect(TestGraph& graph, ValueId value, const OpCheck& check = {}) const;
  // Checks attention alone. The graph's inputs are queries, keys and values.
  void ExpectAttention(Heads heads, const AttentionOptions& options, OpCheck check = {}) const;

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace isofuse::testing

#define ISOFUSE_ON_EVERY_BACKEND(suite)                                  \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(BackendNames()), \
                           [](const auto& backend) { return backend.param; })
