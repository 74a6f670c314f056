#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define ISOFUSE_CONCAT_EXPANDED(a, b) a##b
#define ISOFUSE_CONCAT(a, b) ISOFUSE_CONCAT_EXPANDED(a, b)

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status outcome = (expression); !outcome.ok()) return outcome; \
  } while (false)

#define ASSIGN_OR_RETURN(target, expression)             \
  auto ISOFUSE_CONCAT(result_, __LINE__) = (expression); \
  if (!ISOFUSE_CONCAT(result_, __LINE__).ok()) {         \
    return ISOFUSE_CONCAT(result_, __LINE__).status();   \
  }                                                      \
  target = *std::move(ISOFUSE_CONCAT(result_, __LINE__))
