#include "ral/cuda/context.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "ral/gpu/device_errors.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cuda {
namespace {

#define PLIANT_NAME(name, theirs, value) name,
constexpr int kStickyErrors[] = {PLIANT_CUDA_STICKY_ERRORS(PLIANT_NAME)};
#undef PLIANT_NAME

absl::StatusOr<Driver> OpenDriver() {
  Driver api;
  const absl::Status status =
      gpu::OpenLibrary("libcuda.so.1", {PLIANT_CUDA_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)});
  if (!status.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("no CUDA driver: ", status.message(),
                     "; install NVIDIA's driver, or compile the model for another target"));
  }
  api.has_cuda_12 =
      gpu::OpenLibrary("libcuda.so.1", {PLIANT_CUDA_12_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)}).ok();
  return api;
}

absl::StatusOr<int> CountDevices(const Driver& driver) {
  const int result = driver.cuInit(0);
  if (result != 0 && result != kNoDevice) {
    return absl::FailedPreconditionError(
        absl::StrCat("the CUDA driver cannot start: ", driver.Check("cuInit", result).message()));
  }
  int count = 0;
  if (result == 0) PLIANT_RETURN_IF_ERROR(driver.Call(driver.cuDeviceGetCount, &count));
  if (count > 0) return count;
  return absl::FailedPreconditionError(
      "no CUDA device: the driver found no GPU, or CUDA_VISIBLE_DEVICES hides them all");
}

}  // namespace

absl::Status Driver::Check(const char* call, int result) const {
  if (result == 0) return absl::OkStatus();
  const char* name = nullptr;
  const char* text = nullptr;
  std::string message = absl::StrCat(call, " failed with ");
  if (cuGetErrorName(result, &name) == 0 && cuGetErrorString(result, &text) == 0) {
    absl::StrAppend(&message, name, " (", text, ")");
  } else {
    absl::StrAppend(&message, "CUDA error ", result);
  }
  if (result == kOutOfMemory) return absl::ResourceExhaustedError(message);
  if (result == kUnsupportedPtxVersion) {
    return absl::FailedPreconditionError(absl::StrCat(message, "; update NVIDIA's driver"));
  }
  if (std::ranges::count(kStickyErrors, result) > 0) {
    absl::StrAppend(&message, "; the driver refuses all further work until the process restarts");
  }
  return absl::InternalError(message);
}

Context::Scope::Scope(const Context& context)
    : driver_(context.driver_), status_(driver_.home.Check()) {
  Handle current = nullptr;
  if (status_.ok()) status_ = driver_.Call(driver_.cuCtxGetCurrent, &current);
  if (status_.ok() && current != context.handle_) {
    status_ = driver_.Call(driver_.cuCtxPushCurrent_v2, context.handle_);
    pushed_ = status_.ok();
  }
  int mode = kRelaxedCapture;
  if (status_.ok()) status_ = driver_.Call(driver_.cuThreadExchangeStreamCaptureMode, &mode);
  if (status_.ok() && mode != kRelaxedCapture) callers_mode_ = mode;
}

Context::Scope::~Scope() {
  if (callers_mode_) driver_.cuThreadExchangeStreamCaptureMode(&*callers_mode_);
  Handle popped = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent_v2(&popped);
}

absl::StatusOr<std::unique_ptr<Context>> Context::Retain(int number) {
  static const auto* const kDriver = new absl::StatusOr<Driver>(OpenDriver());
  PLIANT_RETURN_IF_ERROR(kDriver->status());
  const Driver& driver = **kDriver;
  PLIANT_RETURN_IF_ERROR(driver.home.Check());
  PLIANT_ASSIGN_OR_RETURN(const int count, CountDevices(driver));
  PLIANT_RETURN_IF_ERROR(gpu::CheckDeviceNumber("CUDA", number, count));
  int device = 0;
  Handle handle = nullptr;
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.cuDeviceGet, &device, number));
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.cuDevicePrimaryCtxRetain, &handle, device));
  return std::make_unique<Context>(driver, device, handle);
}

Context::~Context() {
  if (driver_.home.IsCurrent()) driver_.cuDevicePrimaryCtxRelease_v2(device_);
}

}  // namespace pliant::ral::cuda
