// Where the statuses and exceptions of the inside become the Results of the public API.
#pragma once

#include <exception>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/host.h"
#include "graph/status.h"
#include "isofuse/result.h"

namespace isofuse {

// An invalid-argument status whose message is `parts`, joined by absl::StrCat.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

Error ToError(const absl::Status& status);

inline Result<void> ToResult(const absl::Status& status) {
  if (!status.ok()) return ToError(status);
  return {};
}

template <typename T>
Result<T> ToResult(absl::StatusOr<T> outcome) {
  if (!outcome.ok()) return ToError(outcome.status());
  return *std::move(outcome);
}

// Calls `work`, which returns a Status or a StatusOr, and turns an exception into one too. All of
// the engine's arithmetic happens within this.
template <typename Work>
auto Catching(const Work& work) -> decltype(work()) {
  const DefaultArithmetic arithmetic;
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("");  // A message would take memory.
  } catch (const std::exception& exception) {
    return absl::InternalError(exception.what());
  }
}

// The body of a public call.
template <typename Work>
auto Attempt(const Work& work) {
  return ToResult(Catching(work));
}

}  // namespace isofuse
