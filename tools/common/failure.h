#pragma once

#include <cerrno>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>

#include "isofuse/result.h"

namespace isofuse::tools {

// Ends the command: main prints the message and exits with status 1.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, ErrorCode code = ErrorCode::kInvalidInput)
      : std::runtime_error(message), code_(code) {}
  explicit Failure(const Error& error) : Failure(error.message(), error.code()) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Likewise, with status 2.
class UsageError : public Failure {
 public:
  using Failure::Failure;
};

// A prompt is too long.
class ContextFull : public Failure {
 public:
  explicit ContextFull(int limit)
      : Failure("the prompt has more than the " + std::to_string(limit) +
                " tokens that the context has room for (--context)") {}
};

// Such as "cannot write a.npy: No space left on device".
inline Failure SystemFailure(const std::string& action, int error = errno) {
  return Failure(action + ": " + std::strerror(error), ErrorCode::kSystem);
}

// Carries an exception from a callback past the library, which would make an error of its own of
// it.
class CallbackFailure {
 public:
  // Stops the library's call once there is one.
  std::stop_token token() const { return stop_.get_token(); }

  void Guard(const auto& work) {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = std::current_exception();
      stop_.request_stop();
    }
  }

  void Rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::stop_source stop_;
  std::exception_ptr failure_;
};

template <typename T>
T Must(Result<T> result) {
  if (!result) throw Failure(result.error());
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace isofuse::tools
