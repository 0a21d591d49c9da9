// What each of Vulkan's devices offers, and which of them a model gets.
#ifndef PLIANT_RAL_VULKAN_DESCRIPTION_H_
#define PLIANT_RAL_VULKAN_DESCRIPTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/vulkan/driver.h"
#include "ral/vulkan/shader_abi.h"

namespace pliant::ral::vulkan {

// What a device offers, or what is asked of it.
struct Features {
  // Links the core's parts, and those of `extensions`, for a call of the driver's.
  VkPhysicalDeviceFeatures2* Chain();

  std::vector<const char*> extensions;
  VkPhysicalDeviceFeatures2 of_1_0 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features of_1_1 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features of_1_2 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
};

struct MatrixShape {
  uint32_t rows = 0, columns = 0, depth = 0;
  uint32_t subgroup_to_require = 0;  // 0 if the device has only the size that suits the shape
};

struct Description {
  VkPhysicalDevice device = nullptr;
  std::string name;
  std::string compiler;  // Differs wherever the driver's machine code may.
  VkPhysicalDeviceType type = VK_PHYSICAL_DEVICE_TYPE_OTHER;
  uint32_t version = 0;
  // The features that Pliant has a use for, and their names as proto::Code has them.
  Features features;
  std::vector<std::string> feature_names;
  uint32_t options = 0;  // Of shader_abi.h
  MatrixShape matrix;    // With kMatrices
  FloatModes float_modes;
  std::optional<uint32_t> compute_family;
  uint32_t least_subgroup = 0;  // 0 if compute shaders have no shuffles
  int64_t units = 0;
  uint64_t largest_allocation = 0;
  VkPhysicalDeviceLimits limits = {};
  VkPhysicalDeviceMemoryProperties memory = {};
};

absl::StatusOr<std::vector<Description>> DescribeDevices(const Driver& driver);

// The largest of `offered` that shader_abi.h allows, on a device with those subgroups.
std::optional<MatrixShape> ChooseMatrixShape(
    absl::Span<const VkCooperativeMatrixPropertiesKHR> offered,
    const VkPhysicalDeviceSubgroupSizeControlProperties& sizes);

// Counts the devices that can run Pliant's kernels and have `features`: discrete GPUs, then other
// GPUs, then the rest.
absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number,
                                         absl::Span<const std::string> features = {});

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_DESCRIPTION_H_
