#include "ral/vulkan/driver.h"

#include "absl/strings/str_cat.h"
#include "ral/gpu/device_errors.h"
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

absl::Status NoDriver(absl::string_view why) {
  return absl::FailedPreconditionError(
      absl::StrCat("no Vulkan driver: ", why,
                   "; install a loader and a driver for Vulkan 1.2, or compile the model for "
                   "another target"));
}

}  // namespace pliant::ral::vulkan
