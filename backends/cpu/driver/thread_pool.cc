#include "backends/cpu/driver/thread_pool.h"

#include <chrono>
#include <new>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "hwy/cache_control.h"

namespace isofuse::cpu {
namespace {

// Longer than the gaps within a step, and a few times the cost of waking a thread.
constexpr std::chrono::microseconds kSpin{200};

// Returns the value of `word` once `ready` accepts it.
template <typename T, typename Ready>
T Await(const std::atomic<T>& word, Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  for (;;) {
    const T value = word.load();
    if (ready(value)) return value;
    if (std::chrono::steady_clock::now() < deadline) {
      hwy::Pause();
    } else {
      word.wait(value);
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(threads));
  try {
    for (int thread = 1; thread < threads; ++thread) {
      pool->workers_.emplace_back(&ThreadPool::Serve, pool.get(), thread);
    }
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start ", threads, " threads: ", error.what()));
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int count, Task task) {
  if (count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  unfinished_ = count;
  const auto first_of = [&](int64_t thread) {
    return static_cast<int>(thread * count / threads());
  };
  for (int thread = 0; thread < threads(); ++thread) {
    Share& share = shares_[thread];
    share.end = first_of(thread + 1);
    share.unclaimed.store(share.end - first_of(thread), std::memory_order_release);
  }
  ++round_;
  round_.notify_all();
  RunUnclaimed(0);
  Await(unfinished_, [](int tasks) { return tasks == 0; });
  if (out_of_memory_ && out_of_memory_.exchange(false)) throw std::bad_alloc();
}

void ThreadPool::Serve(int thread) {
  for (uint32_t seen = 0;;) {
    seen = Await(round_, [seen](uint32_t round) { return round != seen; });
    if (stopping_) return;
    RunUnclaimed(thread);
  }
}

void ThreadPool::RunUnclaimed(int thread) {
  int done = 0;
  for (size_t i = 0; i < shares_.size(); ++i) {
    Share& share = shares_[(thread + i) % shares_.size()];
    while (share.unclaimed > 0) {
      const int left = share.unclaimed--;
      if (left <= 0) break;
      try {
        (*task_)(share.end - left, thread);
      } catch (const std::bad_alloc&) {
        out_of_memory_ = true;
      }
      ++done;
    }
  }
  if (done > 0 && (unfinished_ -= done) == 0) unfinished_.notify_one();
}

}  // namespace isofuse::cpu
