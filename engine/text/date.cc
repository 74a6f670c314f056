#include "engine/text/date.h"

#include <ctime>

#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"
#include "engine/base/errors.h"
#include "models/files/errors.h"

namespace isofuse {

std::string LocalTimeNow() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return absl::StrFormat("%04d-%02d-%02dT%02d:%02d:%02d", local.tm_year + 1900, local.tm_mon + 1,
                         local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec);
}

absl::StatusOr<std::chrono::system_clock::time_point> ParseDate(const std::string& date) {
  absl::CivilSecond time;
  const bool has_time = date.find('T') != std::string::npos;
  if (!absl::ParseCivilTime(has_time ? date : date + "T00:00:00", &time) || time.year() < 1900 ||
      time.year() > 2200) {
    return Invalid("the date ", Quoted(date), " is not like 2025-03-07 or 2025-03-07T12:00:00, ",
                   "in a year from 1900 to 2200");
  }
  return std::chrono::system_clock::time_point(std::chrono::seconds(time - absl::CivilSecond()));
}

}  // namespace isofuse
