#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/status.h"

namespace isofuse::cpu {

// Each thread starts on its own share of consecutive tasks, and then helps with the others'. A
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

 private:
  struct alignas(64) Share {
    std::atomic<int> unclaimed = 0;
    int end = 0;
  };

  explicit ThreadPool(int threads) : shares_(threads) {}

  void Serve(int thread);
  void RunUnclaimed(int thread);

  // Only a thread that has claimed a task may read this, or its share's end.
  const Task* task_ = nullptr;
  std::vector<Share> shares_;

  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> out_of_memory_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace isofuse::cpu
