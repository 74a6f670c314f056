#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/status.h"

namespace isofuse::cpu {

// Hands tasks to whichever thread is free. A kernel ends when its tasks have, so a thread that the
// system has put aside holds nobody up. Threads spin between kernels, and sleep soon after a step.
class ThreadPool {
 public:
  using Task = absl::FunctionRef<void(int index, int thread)>;

  // The caller of Run counts as one of the threads.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs `task` for each index below `count`, starting them in order, and waits for all.
  void Run(int count, Task task);

 private:
  ThreadPool() = default;

  void Serve(int thread);
  void RunUnclaimed(int thread);

  // Only a thread that has claimed a task may read these two.
  const Task* task_ = nullptr;
  int count_ = 0;

  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace isofuse::cpu
