// The errors that every GPU back end words in the same way.
#ifndef PLIANT_RAL_GPU_DEVICE_ERRORS_H_
#define PLIANT_RAL_GPU_DEVICE_ERRORS_H_

#include <cstddef>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "ral/device.h"

namespace pliant::ral::gpu {

// Fails unless `code` is for `architecture`.
absl::Status CheckArchitecture(const Code& code, absl::string_view architecture);

// Fails unless the device has each feature that `code` needs.
absl::Status CheckFeatures(const Code& code, absl::string_view device,
                           absl::Span<const std::string> offered);

// Fails unless `number` is one of `count` devices, which are of a `kind` such as "CUDA".
absl::Status CheckDeviceNumber(absl::string_view kind, int number, int count);

// These keep the code of `cause`. `log` is what the driver's compiler wrote, if anything.
absl::Status CannotAllocate(size_t bytes, absl::string_view device, const absl::Status& cause);
absl::Status CannotLoad(absl::string_view device, const absl::Status& cause, absl::string_view log);
absl::Status CannotFind(absl::string_view kernel, const absl::Status& cause);

using ErrorName = std::pair<int, const char*>;

// `exhausted` says that the driver's error is for a lack of memory.
absl::Status CallFailed(const char* call, int error, bool exhausted,
                        absl::Span<const ErrorName> names);

// Keeps a device lost once a wait on it has failed. Any number of threads may use it.
class Loss {
 public:
  // Takes the outcome of a wait, and returns the first that failed.
  absl::Status After(const absl::Status& outcome, absl::string_view device);

 private:
  std::mutex mutex_;
  absl::Status first_;
};

}  // namespace pliant::ral::gpu

#endif  // PLIANT_RAL_GPU_DEVICE_ERRORS_H_
