#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace isofuse::vulkan {

// Calls task(i) for each i below `count`, on this thread and on up to 15 others. Passes on what a
// task throws, once all have ended.
void InParallel(size_t count, auto task) {
  constexpr size_t kMaxThreads = 16;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) task(i);
  };
  std::vector<std::future<void>> helpers;
  const size_t threads =
      std::min({count, kMaxThreads, size_t{std::thread::hardware_concurrency()}});
  while (helpers.size() + 1 < threads) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace isofuse::vulkan
