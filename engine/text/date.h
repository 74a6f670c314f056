// The date that a chat template writes, in the form of ChatFormat::date.
#pragma once

#include <chrono>
#include <string>

#include "graph/status.h"

namespace isofuse {

std::string LocalTimeNow();

// Takes `date` as a time in UTC, so that no time zone comes between it and the prompt.
absl::StatusOr<std::chrono::system_clock::time_point> ParseDate(const std::string& date);

}  // namespace isofuse
