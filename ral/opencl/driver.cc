#include "ral/opencl/driver.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ral/gpu/device_choice.h"
#include "ral/gpu/device_errors.h"
#include "ral/opencl/llvm_isolation.h"
#include "shape_analysis/status.h"

namespace pliant::ral::opencl {
namespace {

#define PLIANT_NAMED(error) {error, #error}
constexpr gpu::ErrorName kErrorNames[] = {
    PLIANT_NAMED(CL_DEVICE_NOT_FOUND),
    PLIANT_NAMED(CL_DEVICE_NOT_AVAILABLE),
    PLIANT_NAMED(CL_COMPILER_NOT_AVAILABLE),
    PLIANT_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    PLIANT_NAMED(CL_OUT_OF_RESOURCES),
    PLIANT_NAMED(CL_OUT_OF_HOST_MEMORY),
    PLIANT_NAMED(CL_MEM_COPY_OVERLAP),
    PLIANT_NAMED(CL_BUILD_PROGRAM_FAILURE),
    PLIANT_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    PLIANT_NAMED(CL_INVALID_VALUE),
    PLIANT_NAMED(CL_INVALID_DEVICE),
    PLIANT_NAMED(CL_INVALID_CONTEXT),
    PLIANT_NAMED(CL_INVALID_COMMAND_QUEUE),
    PLIANT_NAMED(CL_INVALID_BINARY),
    PLIANT_NAMED(CL_INVALID_BUILD_OPTIONS),
    PLIANT_NAMED(CL_INVALID_PROGRAM),
    PLIANT_NAMED(CL_INVALID_PROGRAM_EXECUTABLE),
    PLIANT_NAMED(CL_INVALID_KERNEL_NAME),
    PLIANT_NAMED(CL_INVALID_ARG_INDEX),
    PLIANT_NAMED(CL_INVALID_ARG_VALUE),
    PLIANT_NAMED(CL_INVALID_ARG_SIZE),
    PLIANT_NAMED(CL_INVALID_KERNEL_ARGS),
    PLIANT_NAMED(CL_INVALID_WORK_GROUP_SIZE),
    PLIANT_NAMED(CL_INVALID_WORK_ITEM_SIZE),
    PLIANT_NAMED(CL_INVALID_OPERATION),
    PLIANT_NAMED(CL_INVALID_GLOBAL_WORK_SIZE),
    PLIANT_NAMED(CL_PLATFORM_NOT_FOUND_KHR),
};
#undef PLIANT_NAMED

absl::Status NoDriver(absl::string_view why) {
  return absl::FailedPreconditionError(
      absl::StrCat("no OpenCL driver: ", why,
                   "; install a loader and a driver that takes SPIR-V, or compile the model for "
                   "another target"));
}

absl::StatusOr<Driver> OpenDriver() {
  Driver api;
  const absl::Status status =
      gpu::OpenLibrary("libOpenCL.so.1", {PLIANT_OPENCL_FUNCTIONS(PLIANT_ADDRESS_OF_ENTRY)});
  if (!status.ok()) return NoDriver(status.message());
  PLIANT_RETURN_IF_ERROR(IsolateDrivers(api.clGetPlatformIDs.address));
  return api;
}

// 0 if the driver does not know the question.
template <typename T>
T Number(const Driver& driver, cl_device_id device, int what) {
  const std::vector<T> values = Query<T>(driver.clGetDeviceInfo, device, what);
  return values.empty() ? 0 : values[0];
}

// Some drivers list only the latest version that they take.
bool TakesOurSpirv(absl::string_view languages) {
  const std::vector<absl::string_view> all = absl::StrSplit(languages, ' ');
  return std::ranges::any_of(all, [](absl::string_view language) {
    return absl::StartsWith(language, "SPIR-V_") && language >= "SPIR-V_1.3";
  });
}

Description Describe(const Driver& driver, cl_platform_id platform, cl_device_id device) {
  const auto text = [&](int what) { return QueryText(driver.clGetDeviceInfo, device, what); };
  const auto has = [&](int what, int bit) {
    return (Number<uint64_t>(driver, device, what) & bit) != 0;
  };
  return {
      .platform = platform,
      .device = device,
      .name = text(CL_DEVICE_NAME),
      .is_gpu = has(CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU),
      .available = Number<uint32_t>(driver, device, CL_DEVICE_AVAILABLE) != 0,
      // Specialisation constants came with 2.2.
      .takes_spirv =
          TakesOurSpirv(text(CL_DEVICE_IL_VERSION)) && text(CL_DEVICE_VERSION) >= "OpenCL 2.2",
      .has_svm = has(CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER),
      .rounds_divide_and_sqrt =
          has(CL_DEVICE_SINGLE_FP_CONFIG, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
      .extensions = absl::StrSplit(text(CL_DEVICE_EXTENSIONS), ' ', absl::SkipEmpty()),
      .address_bits = Number<uint32_t>(driver, device, CL_DEVICE_ADDRESS_BITS),
      // Intel counts execution units, several of which share a work-group. Others answer 0 here.
      .units = std::max(
          Number<uint32_t>(driver, device, CL_DEVICE_MAX_COMPUTE_UNITS) /
              std::max(Number<uint32_t>(driver, device, CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL), 1U),
          1U),
      .group_items = Number<int64_t>(driver, device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
      .local_bytes = Number<int64_t>(driver, device, CL_DEVICE_LOCAL_MEM_SIZE),
      .global_bytes = Number<int64_t>(driver, device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .largest_allocation = Number<uint64_t>(driver, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
  };
}

gpu::Candidate Judge(const Description& device, absl::Span<const std::string> features) {
  gpu::Candidate candidate = {device.name, device.is_gpu};
  candidate.Need(device.available, "is not available");
  candidate.Need(device.takes_spirv, "takes no SPIR-V 1.3 through OpenCL 2.2 or later");
  candidate.Need(device.address_bits == 64, "has no 64-bit addresses");
  candidate.Need(device.has_svm, "has no shared virtual memory");
  candidate.NeedFeatures(features, device.extensions);
  candidate.NeedBlocks(device.group_items, device.local_bytes);
  return candidate;
}

}  // namespace

absl::Status Check(const char* call, int result) {
  if (result == 0) return absl::OkStatus();
  const bool exhausted = result == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                         result == CL_OUT_OF_RESOURCES || result == CL_OUT_OF_HOST_MEMORY;
  return gpu::CallFailed(call, result, exhausted, kErrorNames);
}

absl::StatusOr<const Driver*> Driver::Open() {
  static const auto* const kDriver = new absl::StatusOr<Driver>(OpenDriver());
  PLIANT_RETURN_IF_ERROR(kDriver->status());
  PLIANT_RETURN_IF_ERROR((*kDriver)->home.Check());
  return &**kDriver;
}

absl::StatusOr<std::vector<Description>> DescribeDevices(const Driver& driver) {
  unsigned count = 0;
  const int result = driver.clGetPlatformIDs(0, nullptr, &count);
  if (result != CL_PLATFORM_NOT_FOUND_KHR)
    PLIANT_RETURN_IF_ERROR(Check(driver.clGetPlatformIDs.name, result));
  if (count == 0) return NoDriver("the loader found no platform");
  std::vector<cl_platform_id> platforms(count);
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.clGetPlatformIDs, count, platforms.data(), nullptr));
  std::vector<Description> descriptions;
  for (cl_platform_id platform : platforms) {
    constexpr int kTypes = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR;
    // One platform without devices, or with a broken driver, must not hide the others.
    if (driver.clGetDeviceIDs(platform, kTypes, 0, nullptr, &count) != 0) continue;
    std::vector<cl_device_id> devices(count);
    if (driver.clGetDeviceIDs(platform, kTypes, count, devices.data(), nullptr) != 0) continue;
    for (cl_device_id device : devices) descriptions.push_back(Describe(driver, platform, device));
  }
  return descriptions;
}

absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number,
                                         absl::Span<const std::string> features) {
  return gpu::Choose("OpenCL", std::move(devices), number,
                     [&](const Description& device) { return Judge(device, features); });
}

}  // namespace pliant::ral::opencl
