#include "ral/vulkan/description.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ral/gpu/device_choice.h"
#include "ral/vulkan/shader_abi.h"

namespace pliant::ral::vulkan {
namespace {

using Extensions = std::set<std::string>;

// The result of a function that is called once for the count, and again for the items.
template <typename Item>
std::vector<Item> List(const Item& blank, const auto& entry, auto... question) {
  uint32_t count = 0;
  entry(question..., &count, nullptr);
  std::vector<Item> items(count, blank);
  entry(question..., &count, items.data());
  items.resize(count, blank);
  return items;
}

// NOLINTBEGIN(bugprone-invalid-enum-default-initialization): the driver fills these in.
struct DeviceProperties {
  DeviceProperties(const Driver& driver, VkPhysicalDevice device, const Extensions& extensions) {
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    const auto ask = [&](auto& part) { part.pNext = std::exchange(all.pNext, &part); };
    ask(of_1_1);
    ask(of_1_2);
    if (extensions.contains(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) ask(sizes);
    if (extensions.contains(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) ask(buffers);
    if (extensions.contains(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) ask(nvidia);
    if (extensions.contains(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) ask(amd);
    driver.vkGetPhysicalDeviceProperties2(device, &all);
  }

  VkPhysicalDeviceVulkan11Properties of_1_1 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties of_1_2 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceMaintenance4Properties buffers = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
      .maxBufferSize = UINT64_MAX};
};

constexpr VkCooperativeMatrixPropertiesKHR kBlankMatrix = {
    VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
// NOLINTEND(bugprone-invalid-enum-default-initialization)

void DescribeFeatures(const Driver& driver, const Extensions& extensions, Description& device) {
  for (const char* name :
       {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
        VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME}) {
    if (extensions.contains(name)) device.features.extensions.push_back(name);
  }
  Features offered = device.features;
  driver.vkGetPhysicalDeviceFeatures2(device.device, offered.Chain());
#define PLIANT_TAKE(part, name)                  \
  device.features.part.name = offered.part.name; \
  if (offered.part.name) device.feature_names.emplace_back(#name)
  PLIANT_TAKE(of_1_0.features, shaderInt16);
  PLIANT_TAKE(of_1_0.features, shaderInt64);
  PLIANT_TAKE(of_1_0.features, shaderFloat64);
  PLIANT_TAKE(of_1_1, storageBuffer16BitAccess);
  PLIANT_TAKE(of_1_2, bufferDeviceAddress);
  PLIANT_TAKE(of_1_2, shaderFloat16);
  PLIANT_TAKE(of_1_2, shaderInt8);
  PLIANT_TAKE(of_1_2, storageBuffer8BitAccess);
  PLIANT_TAKE(of_1_2, timelineSemaphore);
  PLIANT_TAKE(of_1_2, vulkanMemoryModel);
  PLIANT_TAKE(of_1_2, vulkanMemoryModelDeviceScope);
  PLIANT_TAKE(sizes, subgroupSizeControl);
  PLIANT_TAKE(sizes, computeFullSubgroups);
  PLIANT_TAKE(matrices, cooperativeMatrix);
  PLIANT_TAKE(dots, shaderIntegerDotProduct);
#undef PLIANT_TAKE
}

// Some devices have one setting for several widths.
std::vector<uint32_t> WidthsWith(VkShaderFloatControlsIndependence independence, bool halves,
                                 bool singles, bool doubles) {
  const bool all = halves && singles && doubles;
  const bool each_alone = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
  const bool singles_alone = independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  std::vector<uint32_t> widths;
  if (all || (each_alone && halves)) widths.push_back(16);
  if (all || (singles_alone && singles)) widths.push_back(32);
  if (all || (each_alone && doubles)) widths.push_back(64);
  return widths;
}

void DescribeOptions(const Driver& driver, const DeviceProperties& properties,
                     Description& device) {
  const Features& has = device.features;
  const VkPhysicalDeviceVulkan12Properties& floats = properties.of_1_2;
  if (floats.shaderSignedZeroInfNanPreserveFloat32)
    device.feature_names.emplace_back("shaderSignedZeroInfNanPreserveFloat32");
  if (floats.shaderSignedZeroInfNanPreserveFloat64)
    device.feature_names.emplace_back("shaderSignedZeroInfNanPreserveFloat64");
  device.float_modes = {
      WidthsWith(floats.denormBehaviorIndependence, floats.shaderDenormPreserveFloat16,
                 floats.shaderDenormPreserveFloat32, floats.shaderDenormPreserveFloat64),
      WidthsWith(floats.roundingModeIndependence, floats.shaderRoundingModeRTEFloat16,
                 floats.shaderRoundingModeRTEFloat32, floats.shaderRoundingModeRTEFloat64)};
  if (has.of_1_2.shaderInt8 && has.of_1_2.storageBuffer8BitAccess) device.options |= kBytes;
  if (has.of_1_0.features.shaderInt16 && has.of_1_1.storageBuffer16BitAccess)
    device.options |= kShorts;
  if (has.dots.shaderIntegerDotProduct) device.options |= kDotProducts;
  if (!has.of_1_2.shaderFloat16 || !floats.shaderSignedZeroInfNanPreserveFloat16) return;
  if (std::ranges::count(device.float_modes.preserved, 16) > 0 &&
      std::ranges::count(device.float_modes.rounded, 16) > 0) {
    device.options |= kExactHalves;
  }
  if (!has.matrices.cooperativeMatrix || !has.of_1_2.vulkanMemoryModel ||
      !has.of_1_2.vulkanMemoryModelDeviceScope || !has.sizes.subgroupSizeControl ||
      !has.sizes.computeFullSubgroups) {
    return;
  }
  const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      driver.vkGetInstanceProcAddr(driver.instance,
                                   "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return;
  if (const auto shape =
          ChooseMatrixShape(List(kBlankMatrix, list, device.device), properties.sizes)) {
    device.options |= kMatrices;
    device.matrix = *shape;
  }
}

void DescribeSizes(const DeviceProperties& properties, Description& device) {
  const VkPhysicalDeviceVulkan11Properties& core = properties.of_1_1;
  device.largest_allocation =
      std::min(core.maxMemoryAllocationSize, properties.buffers.maxBufferSize);
  // Some drivers run a shader in narrower subgroups than their subgroupSize.
  if ((core.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
      (core.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0) {
    const uint32_t least = properties.sizes.minSubgroupSize;
    device.least_subgroup = least != 0 ? least : core.subgroupSize;
  }
  // Other vendors do not tell. The number only chooses among versions that are all right.
  constexpr int64_t kUsualUnits = 16;
  device.units = std::max(properties.nvidia.shaderSMCount, properties.amd.activeComputeUnitCount);
  if (device.units == 0) device.units = kUsualUnits;
}

Description Describe(const Driver& driver, VkPhysicalDevice handle) {
  VkPhysicalDeviceProperties basics;
  driver.vkGetPhysicalDeviceProperties(handle, &basics);
  Description device = {
      .device = handle,
      .name = basics.deviceName,
      .compiler = absl::StrCat("Vulkan ", basics.driverVersion, " on ", basics.deviceName, " ",
                               absl::StrJoin(basics.pipelineCacheUUID, ".")),
      .type = basics.deviceType,
      .version = basics.apiVersion,
      .limits = basics.limits};
  if (device.version < VK_API_VERSION_1_2) return device;
  Extensions extensions;
  for (const auto& extension :
       List(VkExtensionProperties(), driver.vkEnumerateDeviceExtensionProperties, handle, nullptr))
    extensions.insert(extension.extensionName);
  const DeviceProperties properties(driver, handle, extensions);
  DescribeFeatures(driver, extensions, device);
  DescribeOptions(driver, properties, device);
  DescribeSizes(properties, device);
  driver.vkGetPhysicalDeviceMemoryProperties(handle, &device.memory);
  const auto families =
      List(VkQueueFamilyProperties(), driver.vkGetPhysicalDeviceQueueFamilyProperties, handle);
  for (uint32_t family = families.size(); family-- > 0;) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) device.compute_family = family;
  }
  return device;
}

gpu::Candidate Judge(const Description& device, absl::Span<const std::string> features) {
  const bool is_gpu = device.type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
                      device.type == VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU;
  gpu::Candidate candidate = {device.name,
                              device.type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 2 : +is_gpu};
  candidate.Need(device.version >= VK_API_VERSION_1_2, "has no Vulkan 1.2");
  if (!candidate.shortcomings.empty()) return candidate;
  candidate.Need(device.compute_family.has_value(), "has no queue for compute shaders");
  candidate.NeedFeatures({"bufferDeviceAddress", "timelineSemaphore", "shaderInt64",
                          "shaderSignedZeroInfNanPreserveFloat32"},
                         device.feature_names);
  candidate.NeedFeatures(features, device.feature_names);
  candidate.Need(device.least_subgroup >= kLeastSubgroup, "has no shuffles among ", kLeastSubgroup,
                 " threads");
  candidate.NeedBlocks(std::min(device.limits.maxComputeWorkGroupInvocations,
                                device.limits.maxComputeWorkGroupSize[0]),
                       device.limits.maxComputeSharedMemorySize);
  return candidate;
}

}  // namespace

VkPhysicalDeviceFeatures2* Features::Chain() {
  of_1_0.pNext = nullptr;
  const auto add = [&](auto& part) { part.pNext = std::exchange(of_1_0.pNext, &part); };
  add(of_1_1);
  add(of_1_2);
  for (const std::string_view name : extensions) {
    if (name == VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME) add(sizes);
    if (name == VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) add(matrices);
    if (name == VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) add(dots);
  }
  return &of_1_0;
}

absl::StatusOr<std::vector<Description>> DescribeDevices(const Driver& driver) {
  std::vector<Description> descriptions;
  for (VkPhysicalDevice device :
       List(VkPhysicalDevice(), driver.vkEnumeratePhysicalDevices, driver.instance))
    descriptions.push_back(Describe(driver, device));
  if (descriptions.empty()) return NoDriver("the loader found no device");
  return descriptions;
}

std::optional<MatrixShape> ChooseMatrixShape(
    absl::Span<const VkCooperativeMatrixPropertiesKHR> offered,
    const VkPhysicalDeviceSubgroupSizeControlProperties& sizes) {
  const auto is_allowed = [](uint32_t size) { return size == 8 || size == 16 || size == 32; };
  const auto volume = [](const MatrixShape& shape) {
    return shape.rows * shape.columns * shape.depth;
  };
  const bool is_fixed = sizes.minSubgroupSize == sizes.maxSubgroupSize;
  std::optional<MatrixShape> best;
  for (const VkCooperativeMatrixPropertiesKHR& row : offered) {
    if (row.scope != VK_SCOPE_SUBGROUP_KHR || row.saturatingAccumulation ||
        row.AType != VK_COMPONENT_TYPE_FLOAT16_KHR || row.BType != VK_COMPONENT_TYPE_FLOAT16_KHR ||
        row.CType != VK_COMPONENT_TYPE_FLOAT32_KHR ||
        row.ResultType != VK_COMPONENT_TYPE_FLOAT32_KHR || !is_allowed(row.MSize) ||
        !is_allowed(row.NSize) || !is_allowed(row.KSize)) {
      continue;
    }
    const uint32_t threads = row.MSize * row.NSize / kMatrixSumsForThread;
    const bool can_require =
        (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
        PLIANT_GPU_BLOCK_THREADS / threads <= sizes.maxComputeWorkgroupSubgroups;
    if (threads < sizes.minSubgroupSize || threads > sizes.maxSubgroupSize ||
        (!is_fixed && !can_require))
      continue;
    const MatrixShape shape = {row.MSize, row.NSize, row.KSize, is_fixed ? 0 : threads};
    if (!best || volume(*best) < volume(shape)) best = shape;
  }
  return best;
}

absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number,
                                         absl::Span<const std::string> features) {
  return gpu::Choose("Vulkan", std::move(devices), number,
                     [&](const Description& device) { return Judge(device, features); });
}

}  // namespace pliant::ral::vulkan
