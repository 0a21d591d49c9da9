// Vulkan's loader. Khronos's header gives only the types and the constants, since the library is
// opened at run time.
#ifndef PLIANT_RAL_VULKAN_DRIVER_H_
#define PLIANT_RAL_VULKAN_DRIVER_H_

#include <vulkan/vulkan_core.h>

#include "absl/status/statusor.h"
#include "ral/gpu/driver_library.h"

namespace pliant::ral::vulkan {

// clang-format off
#define PLIANT_VULKAN_FUNCTIONS(X) \
  X(vkCreateInstance) \
  X(vkGetInstanceProcAddr) \
  X(vkEnumeratePhysicalDevices) \
  X(vkEnumerateDeviceExtensionProperties) \
  X(vkGetPhysicalDeviceProperties) \
  X(vkGetPhysicalDeviceProperties2) \
  X(vkGetPhysicalDeviceFeatures2) \
  X(vkGetPhysicalDeviceMemoryProperties) \
  X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkCreateDevice) \
  X(vkDestroyDevice) \
  X(vkGetDeviceQueue) \
  X(vkQueueSubmit) \
  X(vkCreateSemaphore) \
  X(vkDestroySemaphore) \
  X(vkWaitSemaphores) \
  X(vkCreateBuffer) \
  X(vkDestroyBuffer) \
  X(vkGetBufferMemoryRequirements) \
  X(vkGetBufferDeviceAddress) \
  X(vkAllocateMemory) \
  X(vkFreeMemory) \
  X(vkBindBufferMemory) \
  X(vkMapMemory) \
  X(vkCreateShaderModule) \
  X(vkDestroyShaderModule) \
  X(vkCreatePipelineLayout) \
  X(vkDestroyPipelineLayout) \
  X(vkCreatePipelineCache) \
  X(vkGetPipelineCacheData) \
  X(vkDestroyPipelineCache) \
  X(vkCreateComputePipelines) \
  X(vkDestroyPipeline) \
  X(vkCreateCommandPool) \
  X(vkDestroyCommandPool) \
  X(vkResetCommandPool) \
  X(vkAllocateCommandBuffers) \
  X(vkBeginCommandBuffer) \
  X(vkEndCommandBuffer) \
  X(vkCmdBindPipeline) \
  X(vkCmdPushConstants) \
  X(vkCmdDispatch) \
  X(vkCmdCopyBuffer) \
  X(vkCmdFillBuffer) \
  X(vkCmdPipelineBarrier)
// clang-format on
#define PLIANT_DECLARE_VULKAN_ENTRY(name) PLIANT_DECLARE_ENTRY(name, decltype(::name))

// OK for VK_SUCCESS. Otherwise it names the call and the driver's error.
absl::Status Check(const char* call, VkResult result);

struct Driver {
  // Opens the library and makes the process's one instance, if this is the first time.
  static absl::StatusOr<const Driver*> Open();

  template <typename Signature>
  absl::Status Call(const gpu::Entry<Signature>& entry, auto... arguments) const {
    return home.IsCurrent() ? Check(entry.name, entry(arguments...)) : home.Check();
  }

  PLIANT_VULKAN_FUNCTIONS(PLIANT_DECLARE_VULKAN_ENTRY)
  VkInstance instance = nullptr;
  gpu::HomeProcess home;
};

// The error of a machine that has no device at all.
absl::Status NoDriver(absl::string_view why);

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_DRIVER_H_
