// Records a stream's work in command buffers, for the device's one queue.
#ifndef PLIANT_RAL_VULKAN_STREAM_H_
#define PLIANT_RAL_VULKAN_STREAM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ral/device.h"
#include "ral/vulkan/context.h"
#include "ral/vulkan/memory.h"

namespace pliant::ral::vulkan {

absl::StatusOr<std::unique_ptr<Stream>> CreateStream(Device& device, Context& context,
                                                     const Memory& memory);

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_STREAM_H_
