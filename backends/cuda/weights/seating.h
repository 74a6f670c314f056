// The experts of a matrix that has some on the host (see Heat in graph/plan/placement.h).
#pragma once

#include <cstddef>
#include <cstdint>

namespace isofuse::cuda {

struct alignas(8) Seat {
  int slot;  // On the device, or from Seating::resident on, on the host.
  float heat;
};

struct Seating {
  int experts;
  int resident;
  size_t slot_bytes;
  std::byte* device;
  std::byte* host;
  std::byte* window;  // Mirrors `host`. All matrices share it.
  Seat* seats;
  const std::byte** slabs;  // PackedMatrix::expert_slabs
  unsigned* readers;        // The blocks that have read the seats; 0 between kernels.
  uint64_t* fetched;        // On the host: the slots copied so far.
};

}  // namespace isofuse::cuda
