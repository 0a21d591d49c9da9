// The back end for an NVIDIA GPU. It opens the driver, and cuBLASLt if that is there,
// when it is first asked for a device, so Pliant builds and runs without.
#ifndef PLIANT_RAL_CUDA_CUDA_DEVICE_H_
#define PLIANT_RAL_CUDA_CUDA_DEVICE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant::ral::cuda {

// `number` counts the usable devices from 0. The error says what is missing.
absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number);

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_CUDA_DEVICE_H_
