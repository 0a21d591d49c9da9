// The errors that every GPU back end words in the same way.
#ifndef PLIANT_RAL_GPU_DEVICE_ERRORS_H_
#define PLIANT_RAL_GPU_DEVICE_ERRORS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "ral/device.h"

namespace pliant::ral::gpu {

// Fails unless `code` is for `architecture`.
absl::Status CheckArchitecture(const Code& code, absl::string_view architecture);

// Fails unless `number` is one of `count` devices, which are of a `kind` such as "CUDA".
absl::Status CheckDeviceNumber(absl::string_view kind, int number, int count);

// These keep the code of `cause`. `log` is what the driver's compiler wrote, if anything.
absl::Status CannotAllocate(size_t bytes, absl::string_view device, const absl::Status& cause);
absl::Status CannotLoad(absl::string_view device, const absl::Status& cause, absl::string_view log);
absl::Status CannotFind(absl::string_view kernel, const absl::Status& cause);

}  // namespace pliant::ral::gpu

#endif  // PLIANT_RAL_GPU_DEVICE_ERRORS_H_
