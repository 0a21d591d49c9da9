#include "ral/vulkan/context.h"

#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {

absl::StatusOr<std::unique_ptr<Context>> Context::Open(const Driver& driver,
                                                       Description description) {
  auto context = std::make_unique<Context>(driver, std::move(description));
  PLIANT_RETURN_IF_ERROR(context->Start());
  return context;
}

absl::Status Context::Start() {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
      .queueFamilyIndex = description_.compute_family.value_or(0),
      .queueCount = 1,
      .pQueuePriorities = &priority};
  const std::vector<const char*>& extensions = description_.features.extensions;
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = description_.features.Chain(),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  VkDevice handle = nullptr;
  PLIANT_RETURN_IF_ERROR(
      driver_.Call(driver_.vkCreateDevice, description_.device, &info, nullptr, &handle));
  device_ = Owned<VkDevice>(handle, [this](VkDevice old) {
    if (driver_.home.IsCurrent()) driver_.vkDestroyDevice(old, nullptr);
  });
  driver_.vkGetDeviceQueue(handle, queue.queueFamilyIndex, 0, &queue_);

  const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      kPushedArguments * sizeof(uint64_t)};
  const VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &pushed};
  PLIANT_ASSIGN_OR_RETURN(
      layout_, Create(driver_.vkDestroyPipelineLayout, driver_.vkCreatePipelineLayout, &layout));

  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  PLIANT_ASSIGN_OR_RETURN(
      timeline_, Create(driver_.vkDestroySemaphore, driver_.vkCreateSemaphore, &semaphore));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Context::Submit(VkCommandBuffer commands) {
  PLIANT_RETURN_IF_ERROR(driver_.home.Check());
  // The streams have accepted this work, so a failure to do it loses the device.
  PLIANT_RETURN_IF_ERROR(
      loss_.After(driver_.Call(driver_.vkEndCommandBuffer, commands), description_.name));
  const std::scoped_lock lock(mutex_);
  const uint64_t number = submissions_ + 1;
  VkSemaphore timeline = timeline_.get();
  const VkTimelineSemaphoreSubmitInfo signal = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &signal,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &timeline};
  PLIANT_RETURN_IF_ERROR(loss_.After(driver_.Call(driver_.vkQueueSubmit, queue_, 1, &info, nullptr),
                                     description_.name));
  return submissions_ = number;
}

absl::StatusOr<bool> Context::Reaches(uint64_t submission, uint64_t nanoseconds) {
  PLIANT_RETURN_IF_ERROR(driver_.home.Check());
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &timeline,
                                    .pValues = &submission};
  const VkResult result = driver_.vkWaitSemaphores(device(), &info, nanoseconds);
  const absl::Status outcome =
      result == VK_TIMEOUT ? absl::OkStatus() : Check(driver_.vkWaitSemaphores.name, result);
  PLIANT_RETURN_IF_ERROR(loss_.After(outcome, description_.name));
  return result == VK_SUCCESS;
}

}  // namespace pliant::ral::vulkan
