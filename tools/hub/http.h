#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tools/common/failure.h"
#include "tools/hub/settings.h"

namespace isofuse::tools::hub {

// A request failed in a way that may not last.
class Transient : public Failure {
 public:
  explicit Transient(const std::string& cause, std::chrono::seconds wait = {})
      : Failure(cause, ErrorCode::kSystem), wait_(wait) {}

  // How long the server asked to be left alone.
  std::chrono::seconds wait() const { return wait_; }

 private:
  std::chrono::seconds wait_;
};

// The server cannot start in the middle of a file.
class CannotResume : public Failure {
 public:
  using Failure::Failure;
};

// Percent-encodes everything but letters, digits, "-._~" and `plain`.
std::string EscapeUrl(std::string_view text, std::string_view plain = "");

// Takes a body piece by piece, and returns whether it wants more.
using Sink = std::function<bool(std::string_view)>;

// Gives `sink` the body from byte `offset` on, and returns the URL of the next page, if there is
// one. Follows redirects, but sends the token to the endpoint alone.
std::string Get(const Settings& settings, const std::string& url, uint64_t offset,
                const Sink& sink);

// Calls `attempt` until it throws no Transient, or the retries are spent. They count afresh when
// `progress` reaches a new height.
void Retry(const Settings& settings, const std::function<void()>& attempt,
           const uint64_t& progress = 0);

}  // namespace isofuse::tools::hub
