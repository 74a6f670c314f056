#include "backends/vulkan/driver/memory.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/arithmetic.h"

namespace isofuse::vulkan {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kLeastStaging = size_t{1} << 20;
constexpr size_t kMaxSharedBlock = size_t{256} << 20;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kVisible =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// The types among `allowed` that have `needed`, with those first that also have `wanted`.
std::vector<uint32_t> MemoryTypes(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed,
                                  VkMemoryPropertyFlags needed, VkMemoryPropertyFlags wanted) {
  std::vector<uint32_t> types;
  for (const bool ideal : {true, false}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags flags = memory.memoryTypes[type].propertyFlags;
      const bool ordinary = (flags & ~(kLocal | kVisible | kCached)) == 0;
      if (!(allowed >> type & 1) || !ordinary || (flags & needed) != needed) continue;
      if (((flags & wanted) == wanted) == ideal) types.push_back(type);
    }
  }
  return types;
}

std::string InMegabytes(size_t bytes) { return absl::StrCat(CeilDiv(bytes, 1'000'000), " MB"); }

}  // namespace

Memory::Memory(CommandStream& stream, const BackendHooks& hooks, bool mapped, size_t expected_bytes)
    : stream_(stream), hooks_(hooks), mapped_(mapped), expected_bytes_(expected_bytes) {}

Memory::~Memory() { stream_.Drain().IgnoreError(); }

absl::StatusOr<Memory::Block> Memory::NewBlock(size_t bytes, Place place) {
  const Device& device = stream_.device();
  const Api& api = device.api();
  const PhysicalDevice& physical = device.physical();
  if (bytes > physical.max_allocation) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a tensor or cache of ", InMegabytes(bytes), " is more than the ",
        InMegabytes(physical.max_allocation), " that ", physical.facts.name, " allocates at once"));
  }
  RETURN_IF_ERROR(hooks_.before_allocation(bytes));
  const std::string doing =
      place == Place::kHost
          ? absl::StrCat("pin ", InMegabytes(bytes), " of host memory after ",
                         InMegabytes(pinned_bytes_))
          : absl::StrCat("allocate ", InMegabytes(bytes), " after ", InMegabytes(allocated_bytes_),
                         " on ", physical.facts.name, ", which has ",
                         InMegabytes(physical.facts.memory_bytes));
  Block block;
  const VkBufferCreateInfo buffer_info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  ASSIGN_OR_RETURN(block.buffer,
                   device.Create(api.CreateBuffer, api.DestroyBuffer, buffer_info, doing));
  VkMemoryRequirements needs;
  api.GetBufferMemoryRequirements(device.handle(), block.buffer.get(), &needs);

  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  absl::StatusOr<Owned<VkDeviceMemory>> memory = Check(VK_ERROR_OUT_OF_DEVICE_MEMORY, doing);
  for (const uint32_t type : MemoryTypes(physical.memory, needs.memoryTypeBits,
                                         place == Place::kDevice ? kLocal : kVisible,
                                         place == Place::kHost ? kCached : kLocal)) {
    const uint32_t heap = physical.memory.memoryTypes[type].heapIndex;
    if (needs.size > physical.memory.memoryHeaps[heap].size) continue;
    memory =
        device.Create(api.AllocateMemory, api.FreeMemory,
                      {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type}, doing);
    if (memory.ok()) break;
  }
  ASSIGN_OR_RETURN(block.memory, std::move(memory));
  RETURN_IF_ERROR(Check(
      api.BindBufferMemory(device.handle(), block.buffer.get(), block.memory.get(), 0), doing));

  void* mapping = nullptr;
  if (place != Place::kDevice) {
    RETURN_IF_ERROR(Check(
        api.MapMemory(device.handle(), block.memory.get(), 0, VK_WHOLE_SIZE, 0, &mapping), doing));
  }
  const VkBufferDeviceAddressInfo address = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = block.buffer.get()};
  block.unused = {block.buffer.get(), 0, bytes,
                  api.GetBufferDeviceAddress(device.handle(), &address),
                  static_cast<std::byte*>(mapping)};
  (place == Place::kHost ? pinned_bytes_ : allocated_bytes_) += bytes;
  return block;
}

absl::Status Memory::AddBlock(size_t bytes, bool on_host) {
  const Place device = mapped_ ? Place::kMappedDevice : Place::kDevice;
  ASSIGN_OR_RETURN(Block block, NewBlock(bytes, on_host ? Place::kHost : device));
  block.on_host = on_host;
  blocks_.push_back(std::move(block));
  return absl::OkStatus();
}

Footprint Memory::rehearsed_bytes() const {
  return {std::reduce(rehearsed_[0].begin(), rehearsed_[0].end()),
          std::reduce(rehearsed_[1].begin(), rehearsed_[1].end())};
}

absl::Status Memory::Reserve(const Memory& rehearsal) {
  for (const bool on_host : {false, true}) {
    size_t block = 0;
    for (const size_t bytes : rehearsal.rehearsed_[on_host]) {
      if (block > 0 && block + bytes > kMaxSharedBlock)
        RETURN_IF_ERROR(AddBlock(std::exchange(block, 0), on_host));
      block += bytes;
    }
    if (block > 0) RETURN_IF_ERROR(AddBlock(block, on_host));
  }
  return absl::OkStatus();
}

absl::StatusOr<Region> Memory::Allocate(size_t bytes, bool on_host) {
  const size_t padded = RoundUp(std::max<size_t>(bytes, 1), kAlignment);
  if (rehearsing_) {
    rehearsed_[on_host].push_back(padded);
    return Region{.bytes = bytes, .address = kAlignment};
  }
  auto block = std::ranges::find_if(
      blocks_, [&](auto& b) { return b.on_host == on_host && b.unused.bytes >= padded; });
  if (block == blocks_.end()) {
    RETURN_IF_ERROR(AddBlock(padded, on_host));
    block = blocks_.end() - 1;
  }
  const Region region = block->unused.Part(0, bytes);
  block->unused = block->unused.Part(padded, block->unused.bytes - padded);
  return region;
}

absl::StatusOr<Region> Memory::AllocateOnHost(size_t bytes) {
  if (rehearsing_) return Region{.bytes = bytes};
  ASSIGN_OR_RETURN(Block block, NewBlock(RoundUp(bytes + 1, kAlignment), Place::kHost));
  const Region region = std::exchange(block.unused, {}).Part(0, bytes);
  blocks_.push_back(std::move(block));
  return region;
}

absl::StatusOr<Region> Memory::StagingFor(size_t bytes) {
  if (stages_[current_].used + bytes > stages_[current_].region.bytes) RETURN_IF_ERROR(Flush());
  Stage& stage = stages_[current_];
  if (stage.used == 0) {
    RETURN_IF_ERROR(stream_.device().Wait(stage.ticket));
    if (stage.region.bytes < bytes) {
      const size_t usual = std::clamp(expected_bytes_, kLeastStaging, kMaxClaim);
      ASSIGN_OR_RETURN(stage.region, AllocateOnHost(bytes > usual ? kMaxClaim : usual));
    }
    ASSIGN_OR_RETURN(stage.commands, stream_.Begin());
  }
  const Region region = stage.region.Part(stage.used, bytes);
  stage.used += RoundUp(bytes, kAlignment);
  return region;
}

void Memory::Copy(const Region& source, const Region& target) const {
  const VkBufferCopy copy = {source.offset, target.offset, source.bytes};
  stream_.device().api().CmdCopyBuffer(stages_[current_].commands.get(), source.buffer,
                                       target.buffer, 1, &copy);
}

absl::StatusOr<std::span<std::byte>> Memory::Claim(const Region& target) {
  if (target.mapped != nullptr) {
    RETURN_IF_ERROR(stream_.Drain());
    return std::span(target.mapped, target.bytes);
  }
  ASSIGN_OR_RETURN(const Region staging, StagingFor(target.bytes));
  Copy(staging, target);
  return std::span(staging.mapped, staging.bytes);
}

absl::Status Memory::Write(const Region& target, std::span<const std::byte> bytes) {
  if (rehearsing_) return absl::OkStatus();
  for (size_t done = 0; done < bytes.size(); done += kMaxClaim) {
    const size_t size = std::min(kMaxClaim, bytes.size() - done);
    ASSIGN_OR_RETURN(const std::span<std::byte> space, Claim(target.Part(done, size)));
    std::memcpy(space.data(), &bytes[done], size);
  }
  return absl::OkStatus();
}

absl::Status Memory::Flush() {
  Stage& stage = stages_[current_];
  if (std::exchange(stage.used, 0) == 0) return absl::OkStatus();
  current_ = 1 - current_;
  RETURN_IF_ERROR(stream_.End(stage.commands.get()));
  ASSIGN_OR_RETURN(stage.ticket, stream_.Submit(stage.commands.get()));
  return absl::OkStatus();
}

absl::Status Memory::Read(std::span<const Region> sources, std::span<std::byte> bytes) {
  std::vector<Region> arriving;
  std::byte* next = bytes.data();
  const auto collect = [&]() -> absl::Status {
    RETURN_IF_ERROR(Flush());
    RETURN_IF_ERROR(stream_.Drain());
    for (const Region& part : std::exchange(arriving, {})) {
      next = std::copy_n(part.mapped, part.bytes, next);
    }
    return absl::OkStatus();
  };
  for (const Region& source : sources) {
    for (size_t done = 0; done < source.bytes; done += kMaxClaim) {
      Region part = source.Part(done, std::min(kMaxClaim, source.bytes - done));
      if (!mapped_) {
        const Stage& stage = stages_[current_];
        if (stage.used + part.bytes > stage.region.bytes) RETURN_IF_ERROR(collect());
        ASSIGN_OR_RETURN(const Region staging, StagingFor(part.bytes));
        Copy(std::exchange(part, staging), staging);
      }
      arriving.push_back(part);
    }
  }
  return collect();
}

}  // namespace isofuse::vulkan
