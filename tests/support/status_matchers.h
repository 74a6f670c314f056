#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <utility>

#include "graph/status.h"

namespace isofuse::testing {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "is OK") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P(FailsWith, text, "fails with a message that holds " + ::testing::PrintToString(text)) {
  *result_listener << StatusOf(arg);
  return !StatusOf(arg).ok() && StatusOf(arg).message().find(text) != absl::string_view::npos;
}

}  // namespace isofuse::testing

#define EXPECT_OK(expression) EXPECT_EQ(::isofuse::testing::StatusOf(expression), absl::OkStatus())
#define ASSERT_OK(expression) ASSERT_EQ(::isofuse::testing::StatusOf(expression), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, expression)         \
  auto ISOFUSE_CONCAT(result_, __LINE__) = (expression); \
  ASSERT_OK(ISOFUSE_CONCAT(result_, __LINE__));          \
  target = *std::move(ISOFUSE_CONCAT(result_, __LINE__))
