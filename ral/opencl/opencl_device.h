// The back end for an OpenCL device that takes SPIR-V. It opens the OpenCL library
// when it is first asked for a device, so Pliant builds and runs without.
#ifndef PLIANT_RAL_OPENCL_OPENCL_DEVICE_H_
#define PLIANT_RAL_OPENCL_OPENCL_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant::ral::opencl {

// `number` counts the usable devices from 0. The error says what is missing.
absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number,
                                                     absl::Span<const std::string> features = {});

}  // namespace pliant::ral::opencl

#endif  // PLIANT_RAL_OPENCL_OPENCL_DEVICE_H_
