#include "models/text/stop_matcher.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace isofuse {

StopMatcher::StopMatcher(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
  // Of two that end together the longer one is cut, so that no part of either is delivered.
  std::ranges::sort(stops_, std::greater(), &std::string::size);
}

std::string StopMatcher::Push(std::string_view text) {
  if (stopped_) return "";
  for (const char byte : text) {
    held_ += byte;
    for (const std::string& stop : stops_) {
      if (!held_.ends_with(stop)) continue;
      stopped_ = true;
      held_.resize(held_.size() - stop.size());
      return Finish();
    }
  }

  std::string_view tail = held_;
  const auto begins_with_tail = [&](const std::string& stop) { return stop.starts_with(tail); };
  while (!tail.empty() && std::ranges::none_of(stops_, begins_with_tail)) tail.remove_prefix(1);
  std::string released = held_.substr(0, held_.size() - tail.size());
  held_.erase(0, released.size());
  return released;
}

std::string StopMatcher::Finish() { return std::exchange(held_, ""); }

}  // namespace isofuse
