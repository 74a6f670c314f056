// Linking this replaces operator new for the whole program, with one that fails on demand.
#pragma once

#include <cstdint>

namespace isofuse::testing {

// While one exists, the allocation that follows `successes` others throws, on whichever thread.
class FailingAllocation {
 public:
  explicit FailingAllocation(int64_t successes);
  FailingAllocation(const FailingAllocation&) = delete;
  FailingAllocation& operator=(const FailingAllocation&) = delete;
  ~FailingAllocation();

  static bool Happened();
};

// How many blocks have been allocated and not freed.
int64_t LiveAllocations();

}  // namespace isofuse::testing
