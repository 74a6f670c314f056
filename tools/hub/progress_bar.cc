#include "tools/hub/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "tools/common/console.h"

namespace isofuse::tools::hub {
namespace {

constexpr int kWidth = 30;
constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar(const std::string& name, uint64_t done, uint64_t total)
    : on_terminal_(isatty(STDERR_FILENO) != 0), done_at_start_(done), total_(total) {
  Note(absl::StrFormat("Downloading %s (%s%s)", name, Bytes(total),
                       done > 0 ? ", resuming at " + Bytes(done) : ""));
}

ProgressBar::~ProgressBar() {
  if (on_terminal_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::Advance(uint64_t bytes) {
  received_ += bytes;
  const Clock::time_point now = Clock::now();
  if (!on_terminal_ || now - drawn_ < kRedrawInterval) return;
  drawn_ = now;
  const double fraction = std::min(1.0, static_cast<double>(done_at_start_ + received_) / total_);
  const double rate = received_ / std::chrono::duration<double>(now - start_).count();
  absl::FPrintF(stderr, "%s[%-*s] %3.0f%%  %s/s", kEraseLine, kWidth,
                std::string(static_cast<size_t>(fraction * kWidth), '#'), 100 * fraction,
                Bytes(static_cast<size_t>(rate)));
}

}  // namespace isofuse::tools::hub
