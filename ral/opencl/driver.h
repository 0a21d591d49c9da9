// The OpenCL library, and the devices that it offers. Khronos's header gives only the types and
// the constants, since the library is opened at run time.
#ifndef PLIANT_RAL_OPENCL_DRIVER_H_
#define PLIANT_RAL_OPENCL_DRIVER_H_

#define CL_TARGET_OPENCL_VERSION 220
#include <CL/cl_ext.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/gpu/driver_library.h"

namespace pliant::ral::opencl {

// clang-format off
#define PLIANT_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs) \
  X(clGetDeviceIDs) \
  X(clGetDeviceInfo) \
  X(clCreateContext) \
  X(clReleaseContext) \
  X(clCreateCommandQueueWithProperties) \
  X(clReleaseCommandQueue) \
  X(clFlush) \
  X(clFinish) \
  X(clEnqueueBarrierWithWaitList) \
  X(clWaitForEvents) \
  X(clGetEventInfo) \
  X(clReleaseEvent) \
  X(clSVMAlloc) \
  X(clSVMFree) \
  X(clEnqueueSVMMemcpy) \
  X(clEnqueueSVMMemFill) \
  X(clCreateProgramWithIL) \
  X(clSetProgramSpecializationConstant) \
  X(clBuildProgram) \
  X(clGetProgramBuildInfo) \
  X(clReleaseProgram) \
  X(clCreateKernel) \
  X(clGetKernelSubGroupInfo) \
  X(clReleaseKernel) \
  X(clSetKernelArg) \
  X(clSetKernelArgSVMPointer) \
  X(clEnqueueNDRangeKernel)
// clang-format on
#define PLIANT_DECLARE_OPENCL_ENTRY(name) PLIANT_DECLARE_ENTRY(name, decltype(::name))

// OK for 0. Otherwise it names the call and the driver's error.
absl::Status Check(const char* call, int result);

struct Driver {
  // Opens the library, if this is the first time.
  static absl::StatusOr<const Driver*> Open();

  template <typename Signature>
  absl::Status Call(const gpu::Entry<Signature>& entry, auto... arguments) const {
    return home.IsCurrent() ? Check(entry.name, entry(arguments...)) : home.Check();
  }

  // For a function that returns an object, and whose last parameter takes the error.
  template <typename Object, typename... Parameters>
  absl::StatusOr<Object> Create(const gpu::Entry<Object(Parameters...)>& entry,
                                auto... arguments) const {
    if (!home.IsCurrent()) return home.Check();
    int error = 0;
    Object object = entry(arguments..., &error);
    if (error != 0) return Check(entry.name, error);
    return object;
  }

  PLIANT_OPENCL_FUNCTIONS(PLIANT_DECLARE_OPENCL_ENTRY)
  gpu::HomeProcess home;
};

// The result of a clGet...Info function, or nothing if the driver does not know the question.
template <typename T, typename Signature>
std::vector<T> Query(const gpu::Entry<Signature>& entry, auto... question) {
  size_t bytes = 0;
  if (entry(question..., 0, nullptr, &bytes) != 0) return {};
  std::vector<T> values(bytes / sizeof(T));
  if (entry(question..., values.size() * sizeof(T), values.data(), nullptr) != 0) return {};
  return values;
}

template <typename Signature>
std::string QueryText(const gpu::Entry<Signature>& entry, auto... question) {
  std::vector<char> text = Query<char>(entry, question...);
  text.push_back('\0');
  return text.data();
}

struct Description {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  std::string name;
  bool is_gpu = false;
  bool available = false;
  bool takes_spirv = false;
  bool has_svm = false;
  bool rounds_divide_and_sqrt = false;
  std::vector<std::string> extensions;
  int64_t address_bits = 0;
  int64_t units = 0;
  int64_t group_items = 0;
  int64_t local_bytes = 0;
  int64_t global_bytes = 0;
  uint64_t largest_allocation = 0;
};

// Those of every platform. Fails if there is no platform.
absl::StatusOr<std::vector<Description>> DescribeDevices(const Driver& driver);

// Counts the devices that can run Pliant's kernels and have those extensions, GPUs first. An error
// says why each of the others was passed over.
absl::StatusOr<Description> ChooseDevice(std::vector<Description> devices, int number,
                                         absl::Span<const std::string> features = {});

}  // namespace pliant::ral::opencl

#endif  // PLIANT_RAL_OPENCL_DRIVER_H_
