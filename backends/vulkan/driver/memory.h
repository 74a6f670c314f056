#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/contract/backend.h"
#include "backends/contract/hooks.h"
#include "backends/vulkan/driver/device.h"
#include "backends/vulkan/driver/region.h"

namespace isofuse::vulkan {

// Memory that is freed all at once, and the copies to and from it. Copies are ordered with the work
// of the stream. With `mapped`, the host touches device memory itself and nothing is staged.
class Memory {
 public:
  // The most that one call of Claim can ask for.
  static constexpr size_t kMaxClaim = size_t{32} << 20;

  // `expected_bytes` is about what will be allocated in all; it sizes the staging memory.
  Memory(CommandStream& stream, const BackendHooks& hooks, bool mapped, size_t expected_bytes);
  Memory(const Memory&) = delete;
  ~Memory();

  // From now on, only notes what is asked for. Regions have sizes, but nothing behind them.
  void Rehearse() { rehearsing_ = true; }
  bool rehearsing() const { return rehearsing_; }
  Footprint rehearsed_bytes() const;

  // Takes just what was asked of `rehearsal`, for the same calls of Allocate in the same order.
  absl::Status Reserve(const Memory& rehearsal);

  absl::StatusOr<Region> Allocate(size_t bytes, bool on_host = false);
  // For what the host and the device tell each other.
  absl::StatusOr<Region> AllocateOnHost(size_t bytes);

  // Where to put what `target` is to hold. It gets there with Flush; targets until then must not
  // overlap.
  absl::StatusOr<std::span<std::byte>> Claim(const Region& target);
  absl::Status Write(const Region& target, std::span<const std::byte> bytes);
  absl::Status Flush();

  // Fills `bytes` from one source after another.
  absl::Status Read(std::span<const Region> sources, std::span<std::byte> bytes);

  size_t bytes() const { return allocated_bytes_; }

 private:
  enum class Place : uint8_t { kDevice, kMappedDevice, kHost };

  struct Block {
    Owned<VkDeviceMemory> memory;
    Owned<VkBuffer> buffer;
    Region unused;
    bool on_host = false;
  };

  // One half of the staging memory is filled while the other is copied.
  struct Stage {
    Region region;
    size_t used = 0;
    Owned<VkCommandBuffer> commands;
    Ticket ticket = 0;
  };

  absl::StatusOr<Block> NewBlock(size_t bytes, Place place);
  absl::Status AddBlock(size_t bytes, bool on_host);
  absl::StatusOr<Region> StagingFor(size_t bytes);
  void Copy(const Region& source, const Region& target) const;

  CommandStream& stream_;
  const BackendHooks& hooks_;
  const bool mapped_;
  const size_t expected_bytes_;
  size_t allocated_bytes_ = 0;
  size_t pinned_bytes_ = 0;
  bool rehearsing_ = false;
  std::array<std::vector<size_t>, 2> rehearsed_;  // For the device, and for the host.
  std::vector<Block> blocks_;
  std::array<Stage, 2> stages_;
  int current_ = 0;
};

}  // namespace isofuse::vulkan
