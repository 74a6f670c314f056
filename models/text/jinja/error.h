#pragma once

#include "absl/strings/str_format.h"
#include "graph/status.h"

namespace isofuse::jinja {

// Out of line, to keep the frames of its recursive callers small.
template <typename... Arguments>
[[gnu::noinline]] absl::Status Error(const absl::FormatSpec<Arguments...>& format,
                                     const Arguments&... arguments) {
  return absl::InvalidArgumentError(absl::StrFormat(format, arguments...));
}

inline absl::Status AtLine(int line, const absl::Status& error) {
  return Error("chat template, line %d: %s", line, error.message());
}

}  // namespace isofuse::jinja
