#include "ral/opencl/driver.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ral/gpu/device_errors.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/opencl/llvm_isolation.h"
#include "shape_analysis/status.h"

namespace pliant::ral::opencl {
namespace {

const char* ErrorName(int error) {
  switch (error) {
    PLIANT_OPENCL_ERRORS(PLIANT_CASE_OF_NAME)
    default:
      return "an OpenCL error";
  }
}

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
T Number(const Driver& driver, Handle device, int what) {
  const std::vector<T> values = Query<T>(driver.clGetDeviceInfo, device, what);
  return values.empty() ? 0 : values[0];
}

Description Describe(const Driver& driver, Handle platform, Handle device) {
  const auto text = [&](int what) { return QueryText(driver.clGetDeviceInfo, device, what); };
  const auto has = [&](int what, int bit) {
    return (Number<uint64_t>(driver, device, what) & bit) != 0;
  };
  return {
      .platform = platform,
      .device = device,
      .name = text(kDeviceName),
      .is_gpu = has(kDeviceType, kGpu),
      .available = Number<uint32_t>(driver, device, kAvailable) != 0,
      .takes_spirv = absl::StrContains(text(kIlVersion), "SPIR-V"),
      .has_svm = has(kSvmCapabilities, kCoarseGrainBuffer),
      .rounds_divide_and_sqrt = has(kFloatConfig, kExactDivideAndSqrt),
      .sub_group_sizes = Query<size_t>(driver.clGetDeviceInfo, device, kSubGroupSizes),
      .extensions = absl::StrSplit(text(kExtensions), ' ', absl::SkipEmpty()),
      .address_bits = Number<uint32_t>(driver, device, kAddressBits),
      .units = Number<uint32_t>(driver, device, kComputeUnits),
      .group_items = Number<int64_t>(driver, device, kMostGroupItems),
      .local_bytes = Number<int64_t>(driver, device, kLocalBytes),
      .global_bytes = Number<int64_t>(driver, device, kGlobalBytes),
      .largest_allocation = Number<uint64_t>(driver, device, kLargestAllocation),
  };
}

std::vector<std::string> Shortcomings(const Description& device) {
  std::vector<std::string> all;
  const auto need = [&](bool met, const auto&... otherwise) {
    if (!met) all.push_back(absl::StrCat(otherwise...));
  };
  need(device.available, "is not available");
  need(device.takes_spirv, "takes no SPIR-V");
  need(device.address_bits == 64, "has no 64-bit addresses");
  need(device.has_svm, "has no shared virtual memory");
  need(std::ranges::count(device.sub_group_sizes, PLIANT_GPU_WARP_THREADS) > 0,
       "has no sub-groups of ", PLIANT_GPU_WARP_THREADS);
  need(device.group_items >= PLIANT_GPU_BLOCK_THREADS, "has no work-groups of ",
       PLIANT_GPU_BLOCK_THREADS);
  need(device.local_bytes >= PLIANT_GPU_SCRATCH_BYTES, "has less than ", PLIANT_GPU_SCRATCH_BYTES,
       " bytes of local memory");
  return all;
}

}  // namespace

absl::Status Check(const char* call, int result) {
  if (result == 0) return absl::OkStatus();
  const bool exhausted =
      result == kAllocationFailure || result == kOutOfResources || result == kOutOfHostMemory;
  return {exhausted ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(call, " failed with ", ErrorName(result), " (", result, ")")};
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
  if (result != kNoPlatform) PLIANT_RETURN_IF_ERROR(Check(driver.clGetPlatformIDs.name, result));
  if (count == 0) return NoDriver("the loader found no platform");
  std::vector<Handle> platforms(count);
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.clGetPlatformIDs, count, platforms.data(), nullptr));
  std::vector<Description> descriptions;
  for (Handle platform : platforms) {
    constexpr int kTypes = kCpu | kGpu | kAccelerator;
    // One platform without devices, or with a broken driver, must not hide the others.
    if (driver.clGetDeviceIDs(platform, kTypes, 0, nullptr, &count) != 0) continue;
    std::vector<Handle> devices(count);
    if (driver.clGetDeviceIDs(platform, kTypes, count, devices.data(), nullptr) != 0) continue;
    for (Handle device : devices) descriptions.push_back(Describe(driver, platform, device));
  }
  return descriptions;
}

absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number) {
  std::vector<Description> usable;
  std::string passed_over;
  for (Description& device : devices) {
    const std::vector<std::string> shortcomings = Shortcomings(device);
    if (shortcomings.empty()) {
      const auto place =
          device.is_gpu ? std::ranges::partition_point(usable, &Description::is_gpu) : usable.end();
      usable.insert(place, std::move(device));
    } else {
      absl::StrAppend(&passed_over, "; ", device.name, " ", absl::StrJoin(shortcomings, ", "));
    }
  }
  if (usable.empty()) {
    return absl::FailedPreconditionError(absl::StrCat("no usable OpenCL device", passed_over));
  }
  const absl::Status status = gpu::CheckDeviceNumber("usable OpenCL", number, usable.size());
  if (!status.ok()) return absl::Status(status.code(), absl::StrCat(status.message(), passed_over));
  return std::move(usable[number]);
}

}  // namespace pliant::ral::opencl
