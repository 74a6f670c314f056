#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/status.h"

namespace isofuse::cpu {

// Memory that one thread will soon read.
using Reads = std::array<std::span<const std::byte>, 2>;

// Each thread starts on its own share of consecutive tasks, and then takes the others' last ones. A
// kernel ends when its tasks have, so a thread that the system has put aside holds nobody up.
// Threads spin between kernels, and sleep soon after a step.
class ThreadPool {
 public:
  using Task = absl::FunctionRef<void(int index, int thread)>;

  // The caller of Run counts as one of the threads.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Runs `task` for each index below `count`, and waits for all. Throws std::bad_alloc if any task
  // did.
  void Run(int count, Task task);

  // The first of `count` tasks in a thread's share.
  int FirstTask(int thread, int count) const {
    return static_cast<int>(int64_t{thread} * count / threads());
  }

  // For a task: whether its thread will take `index` next, unless another is quicker.
  bool IsNext(int index, int thread) const;

  // From the next Run on, waiting threads fetch their own of `by_thread` into their caches. It is
  // null for nothing, and otherwise outlives the pool.
  void PrefetchWhileWaiting(const Reads* by_thread) {
    upcoming_.store(by_thread, std::memory_order_release);
  }

 private:
  struct alignas(8) Range {
    int first;
    int end;
  };

  struct alignas(64) Share {
    std::optional<int> Claim(bool first);

    std::atomic<Range> unclaimed = Range{0, 0};
  };

  explicit ThreadPool(int threads) : shares_(threads) {}

  void Serve(int thread);
  void RunUnclaimed(int thread);

  // Only a thread that has claimed a task may read this.
  const Task* task_ = nullptr;
  std::atomic<const Reads*> upcoming_ = nullptr;
  std::vector<Share> shares_;

  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> out_of_memory_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace isofuse::cpu
