#pragma once

#include <string>
#include <vector>

#include "isofuse/isofuse.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {

double Median(std::vector<double> values);

// Where the time of one step goes, by kind of kernel.
class StepProfile {
 public:
  // Takes each launch's median over `repeats` steps. `bandwidth` is in bytes a second.
  StepProfile(const Model& model, const ProfileOptions& step, int repeats, double bandwidth);

  std::string ToTable() const;
  Json ToJson() const;

 private:
  struct Kind {
    std::string name;
    int count = 0;
    double seconds = 0;
    size_t bytes = 0;
  };

  double BandwidthShare(const Kind& kind) const;

  double bandwidth_;
  std::vector<Kind> kinds_;  // The slowest first.
  Kind total_{.name = "all"};
};

}  // namespace isofuse::tools::cli
