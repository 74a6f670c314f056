#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <type_traits>

#include "backends/vulkan/driver/api.h"
#include "backends/vulkan/driver/physical_device.h"

namespace isofuse::vulkan {

// Owns a handle, and shares that ownership with its copies.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Submissions are numbered from 1, and finish in order.
using Ticket = uint64_t;

// An open device and its one queue. Any thread may use it.
class Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(const Api& api, PhysicalDevice physical);

  const Api& api() const { return api_; }
  const PhysicalDevice& physical() const { return physical_; }
  VkDevice handle() const { return device_.get(); }

  // Calls one of Vulkan's vkCreate functions. The device must outlive the result.
  template <typename Handle, typename Info>
  absl::StatusOr<Owned<Handle>> Create(VkResult (*create)(VkDevice, const Info*,
                                                          const VkAllocationCallbacks*, Handle*),
                                       void (*destroy)(VkDevice, Handle,
                                                       const VkAllocationCallbacks*),
                                       const Info& info, std::string_view doing) const {
    Handle made = VK_NULL_HANDLE;
    RETURN_IF_ERROR(Watch(create(handle(), &info, nullptr, &made), doing));
    return Own(made, destroy);
  }

  template <typename Handle>
  Owned<Handle> Own(Handle made,
                    void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) const {
    return {made, [device = handle(), destroy](Handle owned) { destroy(device, owned, nullptr); }};
  }

  absl::StatusOr<Ticket> Submit(VkCommandBuffer commands);
  absl::Status Wait(Ticket ticket) const;

  bool lost() const { return lost_; }

 private:
  Device(const Api& api, PhysicalDevice physical) : api_(api), physical_(std::move(physical)) {}

  absl::Status Watch(VkResult result, std::string_view doing) const;

  const Api& api_;
  const PhysicalDevice physical_;
  Owned<VkDevice> device_;
  Owned<VkSemaphore> finished_;  // A timeline of tickets.

  mutable std::atomic<bool> lost_ = false;

  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
  Ticket last_ticket_ = 0;
};

// The command buffers of one thread at a time, which run in the order of their submission: each
// starts by waiting for all before it, and ends by showing its writes to the host.
class CommandStream {
 public:
  static absl::StatusOr<CommandStream> Create(Device& device);

  Device& device() const { return *device_; }

  absl::StatusOr<Owned<VkCommandBuffer>> Begin() const;
  absl::Status End(VkCommandBuffer commands) const;

  // Between dispatches of which the later depend on the earlier.
  void Barrier(VkCommandBuffer commands) const;

  absl::StatusOr<Ticket> Submit(VkCommandBuffer commands);

  // Waits for everything submitted here.
  absl::Status Drain() const { return device_->Wait(last_ticket_); }

 private:
  Device* device_ = nullptr;
  Owned<VkCommandPool> pool_;
  Ticket last_ticket_ = 0;
};

}  // namespace isofuse::vulkan
