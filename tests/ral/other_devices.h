// Makes the driver of the tests describe another device than it has, so that Pliant takes other
// paths. Call each before the first device is opened. It lasts for the process.
#ifndef PLIANT_TESTS_RAL_OTHER_DEVICES_H_
#define PLIANT_TESTS_RAL_OTHER_DEVICES_H_

#include "ral/opencl/driver.h"
#include "ral/vulkan/driver.h"

namespace pliant::ral {

// Has `after` see the arguments of each call of `entry`, once the driver has answered.
template <typename Result, typename... Parameters, typename After>
void Amend(const gpu::Entry<Result(Parameters...)>& entry, After /*after*/) {
  static const gpu::Entry<Result(Parameters...)> kReal = entry;
  const auto amended = +[](Parameters... arguments) -> Result {
    if constexpr (std::is_void_v<Result>) {
      kReal(arguments...);
      After()(arguments...);
    } else {
      const Result result = kReal(arguments...);
      After()(arguments...);
      return result;
    }
  };
  const_cast<void*&>(entry.address) = reinterpret_cast<void*>(amended);
}

template <typename Part>
Part& PartOf(void* chain, VkStructureType type) {
  auto* part = static_cast<VkBaseOutStructure*>(chain);
  while (part->sType != type) part = part->pNext;
  return *reinterpret_cast<Part*>(part);
}

// It has only what Pliant demands, and f64.
inline void PretendVulkanIsPlain() {
  Amend(vulkan::Driver::Open().value()->vkGetPhysicalDeviceFeatures2,
        [](VkPhysicalDevice /*device*/, VkPhysicalDeviceFeatures2* all) {
          auto& of_1_1 = PartOf<VkPhysicalDeviceVulkan11Features>(
              all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
          auto& of_1_2 = PartOf<VkPhysicalDeviceVulkan12Features>(
              all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
          all->features.shaderInt16 = of_1_1.storageBuffer16BitAccess = false;
          of_1_2.shaderInt8 = of_1_2.storageBuffer8BitAccess = of_1_2.shaderFloat16 = false;
          PartOf<VkPhysicalDeviceShaderIntegerDotProductFeatures>(
              all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES)
              .shaderIntegerDotProduct = false;
        });
}

// It keeps the denormals of f16. lavapipe does, but does not say so, and the validation layers
// would therefore object.
inline void PretendVulkanKeepsHalves() {
  unsetenv("VK_INSTANCE_LAYERS");
  Amend(vulkan::Driver::Open().value()->vkGetPhysicalDeviceProperties2,
        [](VkPhysicalDevice /*device*/, VkPhysicalDeviceProperties2* all) {
          PartOf<VkPhysicalDeviceVulkan12Properties>(
              all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES)
              .shaderDenormPreserveFloat16 = true;
        });
}

// PoCL's own sub-groups are a whole work-group.
template <size_t kThreads>
void PretendOpenClHasSubGroupsOf() {
  Amend(opencl::Driver::Open().value()->clGetKernelSubGroupInfo,
        [](auto, auto, auto, auto, auto, auto, void* size, auto) {
          *static_cast<size_t*>(size) = kThreads;
        });
}

}  // namespace pliant::ral

#endif  // PLIANT_TESTS_RAL_OTHER_DEVICES_H_
