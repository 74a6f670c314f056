#pragma once

#include <stdexcept>
#include <utility>

#include "isofuse/result.h"

namespace isofuse::cli {

// Ends the command: main prints the message and exits with status 1.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Likewise, with status 2.
class UsageError : public Failure {
 public:
  using Failure::Failure;
};

template <typename T>
T Must(Result<T> result) {
  if (!result) throw Failure(result.error().message());
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace isofuse::cli
