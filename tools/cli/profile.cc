#include "tools/cli/profile.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

StepProfile::StepProfile(const Model& model, const ProfileOptions& step, int repeats,
                         double bandwidth)
    : bandwidth_(bandwidth) {
  const std::vector<KernelTiming> launches = Must(model.Profile(step));  // Also the warm-up.
  std::vector<std::vector<double>> samples(launches.size());
  for (int run = 0; run < repeats; ++run) {
    const std::vector<KernelTiming> timed = Must(model.Profile(step));
    for (size_t i = 0; i < launches.size(); ++i) samples[i].push_back(timed.at(i).seconds);
  }
  for (size_t i = 0; i < launches.size(); ++i) {
    auto kind = std::ranges::find(kinds_, launches[i].name, &Kind::name);
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {.name = launches[i].name});
    for (Kind* sum : {&*kind, &total_}) {
      ++sum->count;
      sum->seconds += Median(samples[i]);
      sum->bytes += launches[i].bytes;
    }
  }
  std::ranges::sort(kinds_, std::greater(), &Kind::seconds);
}

double StepProfile::BandwidthShare(const Kind& kind) const {
  return kind.bytes == 0 ? 0 : static_cast<double>(kind.bytes) / kind.seconds / bandwidth_;
}

std::string StepProfile::ToTable() const {
  std::vector<std::vector<std::string>> rows = {
      {"kernel", "count", "us", "us each", "of time", "reads", "of bandwidth"}};
  const auto add = [&](const Kind& kind) {
    rows.push_back({kind.name, std::to_string(kind.count),
                    absl::StrFormat("%.1f", kind.seconds * 1e6),
                    absl::StrFormat("%.1f", kind.seconds * 1e6 / kind.count),
                    absl::StrFormat("%.1f%%", 100 * kind.seconds / total_.seconds),
                    Bytes(kind.bytes), absl::StrFormat("%.1f%%", 100 * BandwidthShare(kind))});
  };
  std::ranges::for_each(kinds_, add);
  add(total_);
  return Table(rows, "lrrrrrr");
}

Json StepProfile::ToJson() const {
  return Json::Array(kinds_, [&](const Kind& kind) {
    return Json::Object({{"kernel", kind.name},
                         {"count", kind.count},
                         {"seconds", kind.seconds},
                         {"bytes", kind.bytes},
                         {"bandwidth_share", BandwidthShare(kind)}});
  });
}

}  // namespace isofuse::tools::cli
