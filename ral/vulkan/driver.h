// Vulkan's loader, and the devices that it offers. Khronos's header gives only the types and the
// constants, since the library is opened at run time.
#ifndef PLIANT_RAL_VULKAN_DRIVER_H_
#define PLIANT_RAL_VULKAN_DRIVER_H_

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/gpu/driver_library.h"

namespace pliant::ral::vulkan {

// clang-format off
#define PLIANT_VULKAN_FUNCTIONS(X) \
  X(vkCreateInstance) \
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

// What a device offers, or what is asked of it.
struct Features {
  // Links the three for a call of the driver's.
  VkPhysicalDeviceFeatures2* Chain();

  VkPhysicalDeviceFeatures2 of_1_0 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features of_1_1 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features of_1_2 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
};

struct Description {
  VkPhysicalDevice device = nullptr;
  std::string name;
  VkPhysicalDeviceType type = VK_PHYSICAL_DEVICE_TYPE_OTHER;
  uint32_t version = 0;
  // The features that Pliant has a use for, and their names as proto::Code has them.
  Features features;
  std::vector<std::string> feature_names;
  std::optional<uint32_t> compute_family;
  uint32_t least_subgroup = 0;  // 0 if compute shaders have no shuffles
  int64_t units = 0;
  uint64_t largest_allocation = 0;
  VkPhysicalDeviceLimits limits = {};
  VkPhysicalDeviceMemoryProperties memory = {};
};

absl::StatusOr<std::vector<Description>> DescribeDevices(const Driver& driver);

// Counts the devices that can run Pliant's kernels: discrete GPUs, then other GPUs, then the rest.
absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number);

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_DRIVER_H_
