// The parts of the CUDA driver's and cuBLASLt's interfaces that Pliant uses, so that it builds
// without the toolkit. tests/ral/vendor_api_test.cc compares them with NVIDIA's headers.
#ifndef PLIANT_RAL_CUDA_CUDA_API_H_
#define PLIANT_RAL_CUDA_CUDA_API_H_

#include <cstddef>
#include <cstdint>

#include "ral/gpu/driver_library.h"

namespace pliant::ral::cuda {

using Handle = void*;      // Any object of the driver's or the library's
using Address = uint64_t;  // CUdeviceptr

// clang-format off
#define PLIANT_CUDA_FUNCTIONS(X) \
  X(cuInit, int(unsigned flags)) \
  X(cuDriverGetVersion, int(int* version)) \
  X(cuGetErrorName, int(int error, const char** name)) \
  X(cuGetErrorString, int(int error, const char** text)) \
  X(cuDeviceGetCount, int(int* count)) \
  X(cuDeviceGet, int(int* device, int number)) \
  X(cuDeviceGetName, int(char* name, int bytes, int device)) \
  X(cuDeviceGetAttribute, int(int* value, int attribute, int device)) \
  X(cuDeviceTotalMem_v2, int(size_t* bytes, int device)) \
  X(cuDevicePrimaryCtxRetain, int(Handle* context, int device)) \
  X(cuDevicePrimaryCtxRelease_v2, int(int device)) \
  X(cuCtxGetCurrent, int(Handle* context)) \
  X(cuCtxPushCurrent_v2, int(Handle context)) \
  X(cuCtxPopCurrent_v2, int(Handle* context)) \
  X(cuThreadExchangeStreamCaptureMode, int(int* mode)) \
  X(cuMemAlloc_v2, int(Address* address, size_t bytes)) \
  X(cuMemFree_v2, int(Address address)) \
  X(cuMemHostAlloc, int(void** address, size_t bytes, unsigned flags)) \
  X(cuMemFreeHost, int(void* address)) \
  X(cuMemcpyHtoDAsync_v2, int(Address to, const void* from, size_t bytes, Handle stream)) \
  X(cuMemcpyDtoHAsync_v2, int(void* to, Address from, size_t bytes, Handle stream)) \
  X(cuMemcpyDtoDAsync_v2, int(Address to, Address from, size_t bytes, Handle stream)) \
  X(cuMemsetD8Async, int(Address to, uint8_t value, size_t bytes, Handle stream)) \
  X(cuPointerGetAttributes, int(unsigned count, int* attributes, void** values, Address address)) \
  X(cuModuleLoadDataEx, int(Handle* module, const void* image, unsigned count, int* options, \
                            void** values)) \
  X(cuLinkCreate_v2, int(unsigned count, int* options, void** values, Handle* link)) \
  X(cuLinkAddData_v2, int(Handle link, int type, void* data, size_t bytes, const char* name, \
                          unsigned count, int* options, void** values)) \
  X(cuLinkComplete, int(Handle link, void** image, size_t* bytes)) \
  X(cuLinkDestroy, int(Handle link)) \
  X(cuModuleUnload, int(Handle module)) \
  X(cuModuleGetFunction, int(Handle* function, Handle module, const char* name)) \
  X(cuFuncSetAttribute, int(Handle function, int attribute, int value)) \
  X(cuLaunchKernel, int(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
                        unsigned block_x, unsigned block_y, unsigned block_z, \
                        unsigned shared_bytes, Handle stream, void** parameters, void** extra)) \
  X(cuStreamCreate, int(Handle* stream, unsigned flags)) \
  X(cuStreamDestroy_v2, int(Handle stream)) \
  X(cuStreamSynchronize, int(Handle stream)) \
  X(cuStreamGetCtx, int(Handle stream, Handle* context)) \
  X(cuStreamIsCapturing, int(Handle stream, int* status)) \
  X(cuStreamWaitEvent, int(Handle stream, Handle event, unsigned flags)) \
  X(cuEventCreate, int(Handle* event, unsigned flags)) \
  X(cuEventDestroy_v2, int(Handle event)) \
  X(cuEventRecord, int(Handle event, Handle stream)) \
  X(cuEventQuery, int(Handle event)) \
  X(cuEventSynchronize, int(Handle event))

// Drivers have these from CUDA 12 on. Pliant does without them on an older one.
#define PLIANT_CUDA_12_FUNCTIONS(X) \
  X(cuCtxGetId, int(Handle context, uint64_t* id)) \
  X(cuGraphCreate, int(Handle* graph, unsigned flags)) \
  X(cuGraphDestroy, int(Handle graph)) \
  X(cuGraphAddKernelNode_v2, int(Handle* node, Handle graph, const Handle* dependencies, \
                                 size_t count, const KernelNode* parameters)) \
  X(cuGraphInstantiateWithFlags, int(Handle* executable, Handle graph, uint64_t flags)) \
  X(cuGraphExecDestroy, int(Handle executable)) \
  X(cuGraphExecKernelNodeSetParams_v2, int(Handle executable, Handle node, \
                                           const KernelNode* parameters)) \
  X(cuGraphLaunch, int(Handle executable, Handle stream))

#define PLIANT_CUBLAS_FUNCTIONS(X) \
  X(cublasLtCreate, int(Handle* library)) \
  X(cublasLtMatmulDescCreate, int(Handle* operation, int compute_type, int scale_type)) \
  X(cublasLtMatmulDescDestroy, int(Handle operation)) \
  X(cublasLtMatmulDescSetAttribute, int(Handle operation, int attribute, const void* value, \
                                        size_t bytes)) \
  X(cublasLtMatrixLayoutCreate, int(Handle* layout, int type, uint64_t rows, uint64_t columns, \
                                    int64_t leading)) \
  X(cublasLtMatrixLayoutDestroy, int(Handle layout)) \
  X(cublasLtMatrixLayoutSetAttribute, int(Handle layout, int attribute, const void* value, \
                                          size_t bytes)) \
  X(cublasLtMatmulPreferenceCreate, int(Handle* preference)) \
  X(cublasLtMatmulPreferenceDestroy, int(Handle preference)) \
  X(cublasLtMatmulPreferenceSetAttribute, int(Handle preference, int attribute, const void* value, \
                                              size_t bytes)) \
  X(cublasLtMatmulAlgoGetHeuristic, int(Handle library, Handle operation, Handle a, Handle b, \
                                        Handle c, Handle d, Handle preference, int wanted, \
                                        Heuristic* results, int* found)) \
  X(cublasLtMatmul, int(Handle library, Handle operation, const void* alpha, const void* a, \
                        Handle a_layout, const void* b, Handle b_layout, const void* beta, \
                        const void* c, Handle c_layout, void* d, Handle d_layout, \
                        const Algorithm* algorithm, void* workspace, size_t workspace_bytes, \
                        Handle stream))

// The lists below are of X(our name, the vendor's, value).

// After one of these, every later call in the process fails in the same way.
#define PLIANT_CUDA_STICKY_ERRORS(X) \
  X(kEccUncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE, 214) \
  X(kContained, CUDA_ERROR_CONTAINED, 226) \
  X(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
  X(kLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
  X(kAssert, CUDA_ERROR_ASSERT, 710) \
  X(kHardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
  X(kIllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, 715) \
  X(kMisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
  X(kInvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE, 717) \
  X(kInvalidProgramCounter, CUDA_ERROR_INVALID_PC, 718) \
  X(kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED, 719) \
  X(kTensorMemoryLeak, CUDA_ERROR_TENSOR_MEMORY_LEAK, 721) \
  X(kMpsClientTerminated, CUDA_ERROR_MPS_CLIENT_TERMINATED, 810) \
  X(kExternalDevice, CUDA_ERROR_EXTERNAL_DEVICE, 911)

#define PLIANT_CUDA_CONSTANTS(X) \
  PLIANT_CUDA_STICKY_ERRORS(X) \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100) \
  X(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT, 201) \
  X(kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600) \
  X(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0) \
  X(kMostBlockThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
  X(kMostBlocks, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5) \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(kMostSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  X(kPointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
  X(kPointerDevice, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(kPointerRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
  X(kPointerRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
  X(kDeviceMemory, CU_MEMORYTYPE_DEVICE, 2) \
  X(kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5) \
  X(kJitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
  X(kPtxInput, CU_JIT_INPUT_PTX, 1) \
  X(kFunctionSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(kNoTiming, CU_EVENT_DISABLE_TIMING, 2) \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, 1)

#define PLIANT_CUBLAS_STATUSES(X) \
  X(kBlasNotInitialized, CUBLAS_STATUS_NOT_INITIALIZED, 1) \
  X(kBlasAllocFailed, CUBLAS_STATUS_ALLOC_FAILED, 3) \
  X(kBlasInvalidValue, CUBLAS_STATUS_INVALID_VALUE, 7) \
  X(kBlasArchMismatch, CUBLAS_STATUS_ARCH_MISMATCH, 8) \
  X(kBlasExecutionFailed, CUBLAS_STATUS_EXECUTION_FAILED, 13) \
  X(kBlasInternalError, CUBLAS_STATUS_INTERNAL_ERROR, 14) \
  X(kBlasNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15)

#define PLIANT_CUBLAS_CONSTANTS(X) \
  PLIANT_CUBLAS_STATUSES(X) \
  X(kReal32, CUDA_R_32F, 0) \
  X(kRealF16, CUDA_R_16F, 2) \
  X(kRealBf16, CUDA_R_16BF, 14) \
  X(kCompute32, CUBLAS_COMPUTE_32F, 68) \
  X(kComputeFastF16, CUBLAS_COMPUTE_32F_FAST_16F, 74) \
  X(kComputeFastBf16, CUBLAS_COMPUTE_32F_FAST_16BF, 75) \
  X(kComputeFastTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77) \
  X(kAsItIs, CUBLAS_OP_N, 0) \
  X(kTransposed, CUBLAS_OP_T, 1) \
  X(kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA, 3) \
  X(kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB, 4) \
  X(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7) \
  X(kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8) \
  X(kBiasEpilogue, CUBLASLT_EPILOGUE_BIAS, 4) \
  X(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5) \
  X(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1) \
  X(kReductionSchemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
  X(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2) \
  X(kAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) \
  X(kAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) \
  X(kAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7) \
  X(kAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)
// clang-format on

PLIANT_CUDA_CONSTANTS(PLIANT_DEFINE_CONSTANT)
PLIANT_CUBLAS_CONSTANTS(PLIANT_DEFINE_CONSTANT)

inline constexpr Address kPerThreadStream = 2;  // CU_STREAM_PER_THREAD

// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelNode {
  Handle function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  Handle kernel;
  Handle context;
};

// cublasLtMatmulAlgo_t
struct Algorithm {
  uint64_t opaque[8];
};

// cublasLtMatmulHeuristicResult_t
struct Heuristic {
  Algorithm algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

struct DriverApi {
  PLIANT_CUDA_FUNCTIONS(PLIANT_DECLARE_ENTRY)
  PLIANT_CUDA_12_FUNCTIONS(PLIANT_DECLARE_ENTRY)
};

struct BlasApi {
  PLIANT_CUBLAS_FUNCTIONS(PLIANT_DECLARE_ENTRY)
};

inline Address AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_CUDA_API_H_
