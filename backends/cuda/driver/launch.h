// What the host knows of a kernel. Each kernel family has a header with its parameters and with
// functions that describe a launch; the program decides when and how to run them.
#pragma once

#include <vector_types.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "graph/arithmetic.h"

namespace isofuse::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kMaxClusterBlocks = 8;  // That every GPU with clusters allows.

struct Hardware {
  // What the generations with the least allow a block.
  static constexpr int kLeastSharedBytes = 99 << 10;
  static constexpr int kSharedGranule = 128;

  constexpr bool has_two_places() const { return resident_shared_bytes < max_shared_bytes; }

  int device = 0;
  int multiprocessors = 0;

  int max_shared_bytes = 0;  // For one block.
  // For one block of a decoding step. With dependent launch, two fit in a multiprocessor: one that
  // computes and the next, which is already fetching its weights.
  int resident_shared_bytes = 0;
  bool dependent_launch = false;
  bool clusters = false;
  bool wide_products = false;  // See WideMma.
};

// Every kernel's second argument: null, or where to note the time at which its inputs were ready.
using Stamp = uint64_t*;

struct Launch {
  static constexpr int kMaxSlightBlocks = 32;

  template <typename Params>
  Launch(void (*function)(Params, Stamp), const Params& arguments, dim3 blocks,
         int block_threads = kThreads, int block_shared_bytes = 0)
      : kernel(reinterpret_cast<const void*>(function)),
        grid(blocks),
        threads(block_threads),
        shared_bytes(block_shared_bytes) {
    const auto bytes = std::as_bytes(std::span(&arguments, 1));
    params.assign(bytes.begin(), bytes.end());
  }

  // One block on each multiprocessor. All kernels of a decoding step have this one shape, so each
  // block takes the place of one that ends. Unequal blocks bunch up, and the step slows down.
  template <typename Params>
  static Launch Resident(void (*function)(Params, Stamp), const Params& arguments,
                         const Hardware& hardware) {
    return {function, arguments, dim3(hardware.multiprocessors), kThreads,
            hardware.resident_shared_bytes};
  }

  // For kernels that loop over their items, and have work for `warps` warps.
  template <typename Params>
  static Launch Spread(void (*function)(Params, Stamp), const Params& arguments, size_t warps,
                       const Hardware& hardware, int block_shared_bytes = 0) {
    const size_t blocks = CeilDiv(warps, kWarps);
    if (blocks <= hardware.multiprocessors) return Resident(function, arguments, hardware);
    return {function, arguments, dim3(std::min<size_t>(blocks, hardware.multiprocessors * 32)),
            kThreads, block_shared_bytes};
  }

  // So small that it runs beside the two resident kernels.
  bool is_slight() const {
    return shared_bytes == 0 && grid.x * grid.y * grid.z <= kMaxSlightBlocks;
  }

  // Of the two that each multiprocessor has.
  bool TakesOnePlace(const Hardware& hardware) const {
    return hardware.has_two_places() && shared_bytes == hardware.resident_shared_bytes &&
           std::cmp_less_equal(grid.x * grid.y * grid.z, hardware.multiprocessors);
  }

  const void* kernel;
  dim3 grid;
  int threads;
  int shared_bytes;        // At least; the kernel's static shared memory counts towards it.
  int cluster_height = 1;  // Blocks along y that form a cluster.
  std::vector<std::byte> params;
};

}  // namespace isofuse::cuda
