// Has the driver compile PTX, unless a cache holds the result.
//
// The driver has a cache of its own, but that is silently unused where it cannot be written, as in
// many containers. The PTX is then compiled at every start.
#ifndef PLIANT_RAL_CUDA_PTX_LOADER_H_
#define PLIANT_RAL_CUDA_PTX_LOADER_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "ral/cuda/context.h"
#include "ral/device.h"

namespace pliant::ral::cuda {

// Gives the driver's module. `capability` is 86 for a device of 8.6.
absl::StatusOr<Handle> LoadPtx(const Context& context, const Code& code,
                               absl::string_view device_name, int capability);

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_PTX_LOADER_H_
