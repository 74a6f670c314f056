#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "backends/contract/hooks.h"
#include "graph/status.h"

namespace isofuse::cpu {

// Zeroed, aligned bytes that take up memory only once they are written, maybe by huge pages.
class LazyMemory {
 public:
  // `purpose` is for the error message.
  static absl::StatusOr<LazyMemory> Reserve(size_t bytes, const std::string& purpose,
                                            const BackendHooks& hooks);

  template <typename T = std::byte>
  T* at(size_t byte_offset = 0) const {
    return reinterpret_cast<T*>(bytes_.get() + byte_offset);
  }

  size_t size() const { return bytes_.get_deleter().bytes; }

 private:
  struct Unmap {
    void operator()(std::byte* start) const;
    size_t bytes;
  };

  std::unique_ptr<std::byte, Unmap> bytes_;
};

// Reads mapped `bytes` from their file now, so that the first step does not wait for the disk.
void PageIn(std::span<const std::byte> bytes);

}  // namespace isofuse::cpu
