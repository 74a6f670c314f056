#pragma once

#include <array>
#include <span>

#include "backends/cuda/driver/launcher.h"

namespace isofuse::cuda {

// One op's weights, on their way from the host to a window (graph/plan/placement.h).
struct Parcel {
  std::byte* from = nullptr;
  std::byte* to = nullptr;
  size_t bytes = 0;
  int window = 0;
};

// The launches from `first` up to `end` read the parcel.
struct Delivery {
  Parcel parcel;
  size_t first;
  size_t end;
};

// Runs kernels while the copy engine brings their weights. A copy starts once the last readers of
// its window have ended, even if they are of the step before, so the link seldom rests.
class Conveyor {
 public:
  Conveyor(Launcher& launcher, cudaStream_t kernels) : launcher_(launcher), kernels_(kernels) {}
  Conveyor(const Conveyor&) = delete;
  ~Conveyor();

  // Needed only for deliveries.
  absl::Status Open();

  // As Launcher::Run, for the launches from `first` on. No delivery may straddle either end.
  absl::Status Run(std::span<const Launch> launches, std::span<const Delivery> deliveries,
                   size_t first = 0, Stamp stamps = nullptr);

  size_t delivered_bytes() const { return delivered_bytes_; }

 private:
  struct Window {
    Event filled;
    Event read;
  };

  Launcher& launcher_;
  cudaStream_t kernels_;
  Stream copies_;
  std::array<Window, kFetchWindows> windows_;
  size_t delivered_bytes_ = 0;
};

}  // namespace isofuse::cuda
