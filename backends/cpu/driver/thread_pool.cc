#include "backends/cpu/driver/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "backends/cpu/driver/cache_lines.h"
#include "hwy/cache_control.h"

namespace isofuse::cpu {
namespace {

// Longer than the gaps within a step, and than sampling from a large vocabulary.
constexpr std::chrono::milliseconds kSpin{1};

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

// Takes a few cache lines off the front of each. Returns whether there were any.
bool PrefetchSome(Reads& reads) {
  bool any = false;
  for (std::span<const std::byte>& bytes : reads) {
    const size_t count = std::min(bytes.size(), size_t{4} * kCacheLine);
    for (size_t i = 0; i < count; i += kCacheLine) PrefetchLine(&bytes[i]);
    bytes = bytes.subspan(count);
    any |= count > 0;
  }
  return any;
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
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].unclaimed.store({FirstTask(thread, count), FirstTask(thread + 1, count)},
                                    std::memory_order_release);
  }
  ++round_;
  round_.notify_all();
  RunUnclaimed(0);
  Await(unfinished_, [](int tasks) { return tasks == 0; });
  if (out_of_memory_ && out_of_memory_.exchange(false)) throw std::bad_alloc();
}

bool ThreadPool::IsNext(int index, int thread) const {
  if (workers_.empty()) return true;
  const Range own = shares_[thread].unclaimed.load(std::memory_order_relaxed);
  return own.first == index && index < own.end;
}

std::optional<int> ThreadPool::Share::Claim(bool first) {
  for (Range all = unclaimed.load(); all.first < all.end;) {
    const Range rest = first ? Range{all.first + 1, all.end} : Range{all.first, all.end - 1};
    if (unclaimed.compare_exchange_weak(all, rest)) return first ? all.first : rest.end;
  }
  return std::nullopt;
}

void ThreadPool::Serve(int thread) {
  const Reads* known = nullptr;
  Reads unread;
  for (uint32_t seen = 0;;) {
    while (round_ == seen && PrefetchSome(unread)) continue;
    seen = Await(round_, [seen](uint32_t round) { return round != seen; });
    if (stopping_) return;
    if (const Reads* upcoming = upcoming_; upcoming != known) {
      known = upcoming;
      unread = known != nullptr ? known[thread] : Reads{};
    }
    RunUnclaimed(thread);
  }
}

void ThreadPool::RunUnclaimed(int thread) {
  int done = 0;
  for (size_t i = 0; i < shares_.size(); ++i) {
    Share& share = shares_[(thread + i) % shares_.size()];
    while (const std::optional<int> index = share.Claim(/*first=*/i == 0)) {
      try {
        (*task_)(*index, thread);
      } catch (const std::bad_alloc&) {
        out_of_memory_ = true;
      }
      ++done;
    }
  }
  if (done > 0 && (unfinished_ -= done) == 0) unfinished_.notify_one();
}

}  // namespace isofuse::cpu
