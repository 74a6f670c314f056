#include "backends/vulkan/driver/device.h"

#include <utility>

namespace isofuse::vulkan {
namespace {

struct Scope {
  VkPipelineStageFlags stages;
  VkAccessFlags accesses;
};

constexpr Scope kShaders = {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
constexpr Scope kShadersAndCopies = {
    kShaders.stages | VK_PIPELINE_STAGE_TRANSFER_BIT,
    kShaders.accesses | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope kHost = {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT};

void RecordBarrier(const Api& api, VkCommandBuffer commands, Scope before, Scope after) {
  const VkMemoryBarrier barrier = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask =
          before.accesses & (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT),
      .dstAccessMask = after.accesses};
  api.CmdPipelineBarrier(commands, before.stages, after.stages, 0, 1, &barrier, 0, nullptr, 0,
                         nullptr);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> Device::Open(const Api& api, PhysicalDevice physical) {
  std::unique_ptr<Device> device(new Device(api, std::move(physical)));
  ASSIGN_OR_RETURN(VkDevice handle, CreateLogicalDevice(api, device->physical_));
  device->device_ = {handle, [&api](VkDevice owned) { api.DestroyDevice(owned, nullptr); }};
  api.GetDeviceQueue(handle, device->physical_.queue_family, 0, &device->queue_);
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  ASSIGN_OR_RETURN(
      device->finished_,
      device->Create(api.CreateSemaphore, api.DestroySemaphore,
                     {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type}, "make a queue"));
  return device;
}

absl::Status Device::Watch(VkResult result, std::string_view doing) const {
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  return Check(result, doing);
}

absl::StatusOr<Ticket> Device::Submit(VkCommandBuffer commands) {
  const std::lock_guard lock(queue_mutex_);
  const Ticket ticket = last_ticket_ + 1;
  VkSemaphore finished = finished_.get();
  const VkTimelineSemaphoreSubmitInfo values = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &ticket};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &values,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &finished};
  RETURN_IF_ERROR(Watch(api_.QueueSubmit(queue_, 1, &info, VK_NULL_HANDLE), "submit work"));
  return last_ticket_ = ticket;
}

absl::Status Device::Wait(Ticket ticket) const {
  VkSemaphore finished = finished_.get();
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &finished,
                                    .pValues = &ticket};
  return Watch(api_.WaitSemaphores(handle(), &info, UINT64_MAX), "finish its work");
}

absl::StatusOr<CommandStream> CommandStream::Create(Device& device) {
  CommandStream stream;
  stream.device_ = &device;
  ASSIGN_OR_RETURN(stream.pool_,
                   device.Create(device.api().CreateCommandPool, device.api().DestroyCommandPool,
                                 {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = device.physical().queue_family},
                                 "make a command pool"));
  return stream;
}

absl::StatusOr<Owned<VkCommandBuffer>> CommandStream::Begin() const {
  const Api& api = device_->api();
  const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = pool_.get(),
                                            .commandBufferCount = 1};
  VkCommandBuffer handle = VK_NULL_HANDLE;
  RETURN_IF_ERROR(
      Check(api.AllocateCommandBuffers(device_->handle(), &info, &handle), "record commands"));
  Owned<VkCommandBuffer> commands(handle, [device = device_, pool = pool_](VkCommandBuffer owned) {
    device->api().FreeCommandBuffers(device->handle(), pool.get(), 1, &owned);
  });
  const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  RETURN_IF_ERROR(Check(api.BeginCommandBuffer(handle, &begin), "record commands"));
  RecordBarrier(api, handle, kShadersAndCopies, kShadersAndCopies);
  return commands;
}

absl::Status CommandStream::End(VkCommandBuffer commands) const {
  RecordBarrier(device_->api(), commands, kShadersAndCopies, kHost);
  return Check(device_->api().EndCommandBuffer(commands), "record commands");
}

void CommandStream::Barrier(VkCommandBuffer commands) const {
  RecordBarrier(device_->api(), commands, kShaders, kShaders);
}

absl::StatusOr<Ticket> CommandStream::Submit(VkCommandBuffer commands) {
  ASSIGN_OR_RETURN(last_ticket_, device_->Submit(commands));
  return last_ticket_;
}

}  // namespace isofuse::vulkan
