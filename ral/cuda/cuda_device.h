// The back end for an NVIDIA GPU. It opens the driver, and cuBLASLt if that is there,
// when it is first asked for a device, so Pliant builds and runs without.
#ifndef PLIANT_RAL_CUDA_CUDA_DEVICE_H_
#define PLIANT_RAL_CUDA_CUDA_DEVICE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant::ral::cuda {

// `number` counts the usable devices from 0. The error says what is missing. cuBLASLt is
// also looked for in `library_folders`.
absl::StatusOr<std::unique_ptr<Device>> CreateDevice(
    int number, absl::Span<const std::string> library_folders = {});

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_CUDA_DEVICE_H_
