#pragma once

#include <csignal>
#include <map>
#include <stop_token>
#include <vector>

namespace isofuse::tools::cli {

// While it lives, `signals` stop the work in hand instead of the program, so that there is time to
// save. The same signal again ends the program. One may live at a time.
class Interruption {
 public:
  explicit Interruption(const std::vector<int>& signals);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  std::stop_token token() const;

  // If a signal other than `spared` has come, lets it end the program now.
  void PassOn(int spared = 0) const;

 private:
  std::map<int, struct sigaction> before_;
};

}  // namespace isofuse::tools::cli
