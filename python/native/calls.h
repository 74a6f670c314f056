// How the engine is called: without the GIL, open to Ctrl-C, and with failures as exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "tools/common/failure.h"

namespace isofuse::python {

namespace nb = nanobind;
using tools::Must;

// The instance of isofuse.Error that stands for `error`.
nb::object ToException(const Error& error);

// Like nb::gil_scoped_release, but a daemon thread that returns while Python exits does not abort
// the process.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

auto WithoutGil(const auto& work) {
  const ReleasedGil released;
  return work();
}

// A call that may take long. Python runs signal handlers only on its main thread, so the work gets
// a thread of its own and the caller watches. An exception from a handler stops the work.
class LongCall {
 public:
  // `on_progress` is None, or gets what the work has reported, now and then and at the end.
  explicit LongCall(nb::handle on_progress = nb::none(), std::stop_source stop = {})
      : on_progress_(on_progress), stop_(std::move(stop)) {}

  std::stop_token token() const { return stop_.get_token(); }
  void Stop() { stop_.request_stop(); }
  void Report(double progress) { progress_ = progress; }

  auto Run(const auto& work) {
    auto outcome = std::async(std::launch::async, work);
    try {
      for (bool done = false; !done; Attend()) {
        done = WithoutGil([&] { return outcome.wait_for(kPatience) == std::future_status::ready; });
      }
    } catch (const nb::python_error&) {
      Stop();
      WithoutGil([&] { outcome.wait(); });
      throw;
    }
    return outcome.get();
  }

 private:
  static constexpr std::chrono::milliseconds kPatience{50};

  void Attend() const;

  nb::handle on_progress_;
  std::stop_source stop_;
  std::atomic<double> progress_ = 0;
};

// Runs `work` with `options`, whose stop token and progress callback become those of a LongCall.
auto Watched(auto options, nb::handle on_progress, const auto& work) {
  LongCall call(on_progress);
  options.stop_token = call.token();
  options.on_progress = [&](auto progress) { call.Report(static_cast<double>(progress)); };
  return Must(call.Run([&] { return work(options); }));
}

// A session, a chat or a reply, which the engine allows one thread at a time. A reply shares the
// mutex of its session. Nobody waits for the GIL while holding that.
template <typename T>
struct Guarded {
  auto Locked(const auto& work) {
    const std::scoped_lock lock(*mutex);
    return work(value);
  }

  auto Call(const auto& work) {
    return WithoutGil([&] { return Locked(work); });
  }

  // `work` also gets a stop token.
  auto CallLong(const auto& work) {
    LongCall call;
    return call.Run([&] { return Locked([&](T& held) { return work(held, call.token()); }); });
  }

  T value;
  std::shared_ptr<std::mutex> mutex = std::make_shared<std::mutex>();
};

}  // namespace isofuse::python
