// The back end for a Vulkan device. It opens Vulkan's loader when it is first asked for a device,
// so Pliant runs without.
#ifndef PLIANT_RAL_VULKAN_VULKAN_DEVICE_H_
#define PLIANT_RAL_VULKAN_VULKAN_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant::ral::vulkan {

// `number` counts the usable devices that have `features`, from 0. The error says what is missing.
absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number,
                                                     absl::Span<const std::string> features = {});

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_VULKAN_DEVICE_H_
