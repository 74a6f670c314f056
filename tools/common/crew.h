#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <stop_token>
#include <thread>
#include <vector>

namespace isofuse::tools {

// Threads that do one piece of work together. The first exception asks all to stop.
class Crew {
 public:
  std::stop_token token() const { return stop_.get_token(); }
  void Stop() { stop_.request_stop(); }

  // Runs `work` on so many threads, this being one, and rethrows that exception when all have
  // ended.
  void Run(int threads, const std::function<void()>& work) {
    std::vector<std::jthread> others;
    Guard([&] {
      for (int i = 1; i < threads; ++i) others.emplace_back([&] { Guard(work); });
      work();
    });
    others.clear();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void Guard(const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      Stop();
    }
  }

  std::stop_source stop_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace isofuse::tools
