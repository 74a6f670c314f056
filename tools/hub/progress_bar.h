#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace isofuse::tools::hub {

// One file's download on stderr: a line that names it and, on a terminal, a bar.
class ProgressBar {
 public:
  ProgressBar(const std::string& name, uint64_t done, uint64_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Advance(uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  const bool on_terminal_;
  const uint64_t done_at_start_;
  const uint64_t total_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_ = start_;
  uint64_t received_ = 0;
};

}  // namespace isofuse::tools::hub
