#include "ral/vulkan/driver.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ral/gpu/device_choice.h"
#include "ral/gpu/device_errors.h"
#include "ral/vulkan/shader_abi.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

#define PLIANT_NAMED(error) {error, #error}
constexpr gpu::ErrorName kErrorNames[] = {
    PLIANT_NAMED(VK_ERROR_OUT_OF_HOST_MEMORY),
    PLIANT_NAMED(VK_ERROR_OUT_OF_DEVICE_MEMORY),
    PLIANT_NAMED(VK_ERROR_INITIALIZATION_FAILED),
    PLIANT_NAMED(VK_ERROR_DEVICE_LOST),
    PLIANT_NAMED(VK_ERROR_MEMORY_MAP_FAILED),
    PLIANT_NAMED(VK_ERROR_FEATURE_NOT_PRESENT),
    PLIANT_NAMED(VK_ERROR_INCOMPATIBLE_DRIVER),
    PLIANT_NAMED(VK_ERROR_TOO_MANY_OBJECTS),
    PLIANT_NAMED(VK_ERROR_UNKNOWN),
};
#undef PLIANT_NAMED

constexpr const char* kNeededFeatures[] = {"bufferDeviceAddress", "timelineSemaphore",
                                           "shaderInt64", "shaderSignedZeroInfNanPreserveFloat32"};

absl::Status NoDriver(absl::string_view why) {
  return absl::FailedPreconditionError(
      absl::StrCat("no Vulkan driver: ", why,
                   "; install a loader and a driver for Vulkan 1.2, or compile the model for "
                   "another target"));
}

absl::StatusOr<Driver> OpenDriver() {
  Driver api;
  absl::Status status =
      gpu::OpenLibrary("libvulkan.so.1", {PLIANT_VULKAN_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)});
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "Pliant",
                                         .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
  if (status.ok()) status = api.Call(api.vkCreateInstance, &info, nullptr, &api.instance);
  if (!status.ok()) return NoDriver(status.message());
  return api;
}

// The result of a function that is called once for the count, and again for the items.
template <typename Item>
std::vector<Item> List(const auto& entry, auto... question) {
  uint32_t count = 0;
  entry(question..., &count, nullptr);
  std::vector<Item> items(count);
  entry(question..., &count, items.data());
  items.resize(count);
  return items;
}

void DescribeFeatures(const Driver& driver, Description& device) {
  Features offered;
  driver.vkGetPhysicalDeviceFeatures2(device.device, offered.Chain());
#define PLIANT_TAKE(part, name)                  \
  device.features.part.name = offered.part.name; \
  if (offered.part.name) device.feature_names.emplace_back(#name)
  PLIANT_TAKE(of_1_0.features, shaderInt16);
  PLIANT_TAKE(of_1_0.features, shaderInt64);
  PLIANT_TAKE(of_1_0.features, shaderFloat64);
  PLIANT_TAKE(of_1_1, storageBuffer16BitAccess);
  PLIANT_TAKE(of_1_2, bufferDeviceAddress);
  PLIANT_TAKE(of_1_2, shaderInt8);
  PLIANT_TAKE(of_1_2, storageBuffer8BitAccess);
  PLIANT_TAKE(of_1_2, timelineSemaphore);
#undef PLIANT_TAKE
}

void DescribeProperties(const Driver& driver, Description& device) {
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties of_1_1 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
  VkPhysicalDeviceVulkan12Properties of_1_2 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceMaintenance4Properties buffers = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
      .maxBufferSize = UINT64_MAX};
  const auto ask = [&](auto& part) { part.pNext = std::exchange(all.pNext, &part); };
  ask(of_1_1);
  ask(of_1_2);
  for (const VkExtensionProperties& extension : List<VkExtensionProperties>(
           driver.vkEnumerateDeviceExtensionProperties, device.device, nullptr)) {
    const absl::string_view name = extension.extensionName;
    if (name == VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME) ask(sizes);
    if (name == VK_KHR_MAINTENANCE_4_EXTENSION_NAME) ask(buffers);
    if (name == VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME) ask(nvidia);
    if (name == VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME) ask(amd);
  }
  driver.vkGetPhysicalDeviceProperties2(device.device, &all);

  device.largest_allocation = std::min(of_1_1.maxMemoryAllocationSize, buffers.maxBufferSize);
  if (of_1_2.shaderSignedZeroInfNanPreserveFloat32)
    device.feature_names.emplace_back("shaderSignedZeroInfNanPreserveFloat32");
  if (of_1_2.shaderSignedZeroInfNanPreserveFloat64)
    device.feature_names.emplace_back("shaderSignedZeroInfNanPreserveFloat64");
  // Some drivers run a shader in narrower subgroups than their subgroupSize.
  if ((of_1_1.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
      (of_1_1.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0)
    device.least_subgroup =
        sizes.minSubgroupSize != 0 ? sizes.minSubgroupSize : of_1_1.subgroupSize;
  // Other vendors do not tell. The number only chooses among versions that are all right.
  constexpr int64_t kUsualUnits = 16;
  device.units = std::max(nvidia.shaderSMCount, amd.activeComputeUnitCount);
  if (device.units == 0) device.units = kUsualUnits;
}

Description Describe(const Driver& driver, VkPhysicalDevice handle) {
  VkPhysicalDeviceProperties basics;
  driver.vkGetPhysicalDeviceProperties(handle, &basics);
  Description device = {.device = handle,
                        .name = basics.deviceName,
                        .type = basics.deviceType,
                        .version = basics.apiVersion,
                        .limits = basics.limits};
  if (device.version < VK_API_VERSION_1_2) return device;
  DescribeFeatures(driver, device);
  DescribeProperties(driver, device);
  driver.vkGetPhysicalDeviceMemoryProperties(handle, &device.memory);
  const auto families =
      List<VkQueueFamilyProperties>(driver.vkGetPhysicalDeviceQueueFamilyProperties, handle);
  for (uint32_t family = families.size(); family-- > 0;) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) device.compute_family = family;
  }
  return device;
}

gpu::Candidate Judge(const Description& device) {
  const bool is_gpu = device.type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
                      device.type == VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU;
  gpu::Candidate candidate = {device.name,
                              device.type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 2 : +is_gpu};
  candidate.Need(device.version >= VK_API_VERSION_1_2, "has no Vulkan 1.2");
  if (!candidate.shortcomings.empty()) return candidate;
  candidate.Need(device.compute_family.has_value(), "has no queue for compute shaders");
  for (const char* feature : kNeededFeatures)
    candidate.Need(std::ranges::count(device.feature_names, feature) > 0, "lacks ", feature);
  candidate.Need(device.least_subgroup >= kLeastSubgroup, "has no shuffles among ", kLeastSubgroup,
                 " threads");
  candidate.NeedBlocks(std::min(device.limits.maxComputeWorkGroupInvocations,
                                device.limits.maxComputeWorkGroupSize[0]),
                       device.limits.maxComputeSharedMemorySize);
  return candidate;
}

}  // namespace

absl::Status Check(const char* call, VkResult result) {
  if (result == VK_SUCCESS) return absl::OkStatus();
  const bool exhausted = result == VK_ERROR_OUT_OF_HOST_MEMORY ||
                         result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
                         result == VK_ERROR_TOO_MANY_OBJECTS;
  return gpu::CallFailed(call, result, exhausted, kErrorNames);
}

absl::StatusOr<const Driver*> Driver::Open() {
  static const auto* const kDriver = new absl::StatusOr<Driver>(OpenDriver());
  PLIANT_RETURN_IF_ERROR(kDriver->status());
  PLIANT_RETURN_IF_ERROR((*kDriver)->home.Check());
  return &**kDriver;
}

VkPhysicalDeviceFeatures2* Features::Chain() {
  of_1_0.pNext = &of_1_1;
  of_1_1.pNext = &of_1_2;
  return &of_1_0;
}

absl::StatusOr<std::vector<Description>> DescribeDevices(const Driver& driver) {
  std::vector<Description> descriptions;
  for (VkPhysicalDevice device :
       List<VkPhysicalDevice>(driver.vkEnumeratePhysicalDevices, driver.instance))
    descriptions.push_back(Describe(driver, device));
  if (descriptions.empty()) return NoDriver("the loader found no device");
  return descriptions;
}

absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number) {
  std::vector<gpu::Candidate> candidates(devices.size());
  std::ranges::transform(devices, candidates.begin(), Judge);
  PLIANT_ASSIGN_OR_RETURN(const size_t chosen, gpu::Choose("Vulkan", candidates, number));
  return std::move(devices[chosen]);
}

}  // namespace pliant::ral::vulkan
