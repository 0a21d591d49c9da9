// The parts of OpenCL 2.1 that Pliant uses, so that it builds without the headers.
// tests/ral/vendor_api_test.cc compares them with Khronos's.
#ifndef PLIANT_RAL_OPENCL_OPENCL_API_H_
#define PLIANT_RAL_OPENCL_OPENCL_API_H_

#include <cstddef>
#include <cstdint>

#include "ral/gpu/driver_library.h"

namespace pliant::ral::opencl {

using Handle = void*;  // Any object of the driver's
using Callback = void (*)();

// clang-format off
#define PLIANT_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs, int(unsigned room, Handle* platforms, unsigned* count)) \
  X(clGetDeviceIDs, int(Handle platform, uint64_t type, unsigned room, Handle* devices, \
                        unsigned* count)) \
  X(clGetDeviceInfo, int(Handle device, unsigned what, size_t room, void* value, size_t* bytes)) \
  X(clCreateContext, Handle(const intptr_t* properties, unsigned count, const Handle* devices, \
                            Callback notify, void* data, int* error)) \
  X(clReleaseContext, int(Handle context)) \
  X(clCreateCommandQueueWithProperties, Handle(Handle context, Handle device, \
                                               const uint64_t* properties, int* error)) \
  X(clReleaseCommandQueue, int(Handle queue)) \
  X(clFlush, int(Handle queue)) \
  X(clFinish, int(Handle queue)) \
  X(clEnqueueBarrierWithWaitList, int(Handle queue, unsigned waits, const Handle* events, \
                                      Handle* event)) \
  X(clWaitForEvents, int(unsigned count, const Handle* events)) \
  X(clGetEventInfo, int(Handle event, unsigned what, size_t room, void* value, size_t* bytes)) \
  X(clReleaseEvent, int(Handle event)) \
  X(clSVMAlloc, void*(Handle context, uint64_t flags, size_t bytes, unsigned alignment)) \
  X(clSVMFree, void(Handle context, void* address)) \
  X(clEnqueueSVMMemcpy, int(Handle queue, unsigned blocking, void* to, const void* from, \
                            size_t bytes, unsigned waits, const Handle* events, Handle* event)) \
  X(clEnqueueSVMMemFill, int(Handle queue, void* to, const void* pattern, size_t pattern_bytes, \
                             size_t bytes, unsigned waits, const Handle* events, Handle* event)) \
  X(clCreateProgramWithIL, Handle(Handle context, const void* code, size_t bytes, int* error)) \
  X(clBuildProgram, int(Handle program, unsigned count, const Handle* devices, \
                        const char* options, Callback notify, void* data)) \
  X(clGetProgramBuildInfo, int(Handle program, Handle device, unsigned what, size_t room, \
                               void* value, size_t* bytes)) \
  X(clReleaseProgram, int(Handle program)) \
  X(clCreateKernel, Handle(Handle program, const char* name, int* error)) \
  X(clReleaseKernel, int(Handle kernel)) \
  X(clSetKernelArg, int(Handle kernel, unsigned index, size_t bytes, const void* value)) \
  X(clSetKernelArgSVMPointer, int(Handle kernel, unsigned index, const void* address)) \
  X(clEnqueueNDRangeKernel, int(Handle queue, Handle kernel, unsigned dims, const size_t* offset, \
                                const size_t* global, const size_t* local, unsigned waits, \
                                const Handle* events, Handle* event))

// X(our name, the vendor's, value)
#define PLIANT_OPENCL_ERRORS(X) \
  X(kDeviceNotFound, CL_DEVICE_NOT_FOUND, -1) \
  X(kDeviceNotAvailable, CL_DEVICE_NOT_AVAILABLE, -2) \
  X(kCompilerNotAvailable, CL_COMPILER_NOT_AVAILABLE, -3) \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5) \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6) \
  X(kCopyOverlap, CL_MEM_COPY_OVERLAP, -8) \
  X(kBuildFailure, CL_BUILD_PROGRAM_FAILURE, -11) \
  X(kEventFailed, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
  X(kInvalidValue, CL_INVALID_VALUE, -30) \
  X(kInvalidDevice, CL_INVALID_DEVICE, -33) \
  X(kInvalidContext, CL_INVALID_CONTEXT, -34) \
  X(kInvalidQueue, CL_INVALID_COMMAND_QUEUE, -36) \
  X(kInvalidBinary, CL_INVALID_BINARY, -42) \
  X(kInvalidBuildOptions, CL_INVALID_BUILD_OPTIONS, -43) \
  X(kInvalidProgram, CL_INVALID_PROGRAM, -44) \
  X(kInvalidExecutable, CL_INVALID_PROGRAM_EXECUTABLE, -45) \
  X(kInvalidKernelName, CL_INVALID_KERNEL_NAME, -46) \
  X(kInvalidArgumentIndex, CL_INVALID_ARG_INDEX, -49) \
  X(kInvalidArgumentValue, CL_INVALID_ARG_VALUE, -50) \
  X(kInvalidArgumentSize, CL_INVALID_ARG_SIZE, -51) \
  X(kInvalidArguments, CL_INVALID_KERNEL_ARGS, -52) \
  X(kInvalidGroupSize, CL_INVALID_WORK_GROUP_SIZE, -54) \
  X(kInvalidItemSize, CL_INVALID_WORK_ITEM_SIZE, -55) \
  X(kInvalidOperation, CL_INVALID_OPERATION, -59) \
  X(kInvalidGlobalSize, CL_INVALID_GLOBAL_WORK_SIZE, -63) \
  X(kNoPlatform, CL_PLATFORM_NOT_FOUND_KHR, -1001)

#define PLIANT_OPENCL_CONSTANTS(X) \
  PLIANT_OPENCL_ERRORS(X) \
  X(kCpu, CL_DEVICE_TYPE_CPU, 2) \
  X(kGpu, CL_DEVICE_TYPE_GPU, 4) \
  X(kAccelerator, CL_DEVICE_TYPE_ACCELERATOR, 8) \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000) \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
  X(kMostGroupItems, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
  X(kAddressBits, CL_DEVICE_ADDRESS_BITS, 0x100D) \
  X(kLargestAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) \
  X(kFloatConfig, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) \
  X(kGlobalBytes, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
  X(kLocalBytes, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023) \
  X(kAvailable, CL_DEVICE_AVAILABLE, 0x1027) \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B) \
  X(kExtensions, CL_DEVICE_EXTENSIONS, 0x1030) \
  X(kSvmCapabilities, CL_DEVICE_SVM_CAPABILITIES, 0x1053) \
  X(kIlVersion, CL_DEVICE_IL_VERSION, 0x105B) \
  X(kSubGroupSizes, CL_DEVICE_SUB_GROUP_SIZES_INTEL, 0x4108) \
  X(kCoarseGrainBuffer, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, 1) \
  X(kExactDivideAndSqrt, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 1 << 7) \
  X(kContextPlatform, CL_CONTEXT_PLATFORM, 0x1084) \
  X(kReadWrite, CL_MEM_READ_WRITE, 1) \
  X(kExecutionStatus, CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3) \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)
// clang-format on

PLIANT_OPENCL_CONSTANTS(PLIANT_DEFINE_CONSTANT)

struct Api {
  PLIANT_OPENCL_FUNCTIONS(PLIANT_DECLARE_ENTRY)
};

}  // namespace pliant::ral::opencl

#endif  // PLIANT_RAL_OPENCL_OPENCL_API_H_
