// How calls report failure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "isofuse/export.h"

namespace isofuse {

// The kinds of failure that a caller may want to treat differently.
enum class ErrorCode : uint8_t {
  kInvalidInput,  // An option, a prompt or a file is wrong, or the call is out of turn.
  kNotFound,      // A file does not exist.
  kUnsupported,   // This build, device or model cannot do it.
  kOutOfMemory,   // Memory or disk space ran out.
  kCancelled,     // The call's stop token was triggered.
  kSystem,        // The device or the operating system failed.
};

// Why a call failed.
class Error {
 public:
  Error(ErrorCode code, std::string message) : code_(code), message_(std::move(message)) {}

  // The kind of failure.
  ErrorCode code() const { return code_; }

  // One line that names the cause, fit to show to a user.
  const std::string& message() const { return message_; }

 private:
  ErrorCode code_;
  std::string message_;
};

// A T or an Error. Test it before use: reading the one that it does not hold is undefined.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : outcome_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Result(Error error) : outcome_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  // Whether there is a value.
  bool ok() const { return outcome_.index() == 0; }
  explicit operator bool() const { return ok(); }

  // The value.
  T& operator*() & { return *operator->(); }
  const T& operator*() const& { return *operator->(); }
  T operator*() && { return std::move(*operator->()); }
  T* operator->() { return std::get_if<T>(&outcome_); }
  const T* operator->() const { return std::get_if<T>(&outcome_); }

  // The error.
  const Error& error() const { return *std::get_if<Error>(&outcome_); }

 private:
  std::variant<T, Error> outcome_;
};

// Success or an Error.
template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  // Whether the call succeeded.
  bool ok() const { return !error_.has_value(); }
  explicit operator bool() const { return ok(); }

  // The error of a call that failed.
  const Error& error() const { return *error_; }

 private:
  std::optional<Error> error_;
};

}  // namespace isofuse
