// The entry points of the stand-in libcuda.so.1, with the meanings that NVIDIA's cuda.h gives them.
//
// Where the documentation leaves the driver a choice, the stand-in takes the one that is hardest on
// the caller. Work runs only when something waits for it, so it reads host memory as late as it
// may. Freeing and unloading do not wait. New memory holds garbage.
#ifndef PLIANT_TESTS_CUDA_STANDIN_DRIVER_H_
#define PLIANT_TESTS_CUDA_STANDIN_DRIVER_H_

#include <cstddef>
#include <cstdint>

#include "tests/cuda_standin/result.h"

namespace pliant::standin {

struct Context;
struct Event;
struct Function;
struct Graph;
struct GraphExec;
struct GraphNode;
struct Link;
struct Module;
struct Stream;

inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr int kMaxDynamicSharedBytes = 8;  // An attribute of functions

enum CaptureMode { kGlobalCapture, kThreadLocalCapture, kRelaxedCapture };
enum CaptureStatus { kNotCapturing, kCapturing, kCaptureIsInvalid };

enum JitOption { kInfoLog = 3, kInfoLogBytes, kErrorLog, kErrorLogBytes };

enum PointerAttribute {
  kPointerContext = 1,
  kPointerMemoryType = 2,
  kPointerOnDevice = 3,
  kPointerIsManaged = 8,
  kPointerDeviceOrdinal = 9,
  kPointerRangeStart = 11,
  kPointerRangeSize = 12,
};

// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelParameters {
  Function* function = nullptr;
  unsigned grid[3] = {};
  unsigned block[3] = {};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;  // These two are not supported.
  Context* context = nullptr;
};

extern "C" {

Result cuInit(unsigned flags);
Result cuDriverGetVersion(int* version);
Result cuGetErrorName(int error, const char** name);
Result cuGetErrorString(int error, const char** text);

Result cuDeviceGetCount(int* count);
Result cuDeviceGet(int* device, int ordinal);
Result cuDeviceGetName(char* name, int bytes, int device);
Result cuDeviceGetAttribute(int* value, int attribute, int device);
Result cuDeviceTotalMem_v2(size_t* bytes, int device);

// The last release resets the context, which frees all that it holds and forgets its fault.
Result cuDevicePrimaryCtxRetain(Context** context, int device);
Result cuDevicePrimaryCtxRelease_v2(int device);
Result cuCtxGetCurrent(Context** context);
Result cuCtxSetCurrent(Context* context);
Result cuCtxPushCurrent_v2(Context* context);
Result cuCtxPopCurrent_v2(Context** context);
Result cuCtxGetId(Context* context, uint64_t* id);
Result cuCtxSynchronize();

// CU_STREAM_PER_THREAD is one blocking stream for all threads.
Result cuStreamCreate(Stream** stream, unsigned flags);
Result cuStreamDestroy_v2(Stream* stream);
Result cuStreamSynchronize(Stream* stream);
Result cuStreamGetCtx(Stream* stream, Context** context);
Result cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags);

// NVIDIA does not list the "potentially unsafe" calls that a thread's mode forbids during a
// capture. Here they are all that allocate, free, load, unload or wait. Such a call fails, and
// invalidates the capture. So does a wait for the whole context, in any mode. Events cannot be
// captured.
Result cuThreadExchangeStreamCaptureMode(int* mode);
Result cuStreamBeginCapture_v2(Stream* stream, int mode);
Result cuStreamIsCapturing(Stream* stream, int* status);
Result cuStreamEndCapture(Stream* stream, Graph** graph);

// Of the nodes whose dependencies have run, the one that was added last runs next. Instantiating
// takes no flags.
Result cuGraphCreate(Graph** graph, unsigned flags);
Result cuGraphDestroy(Graph* graph);
Result cuGraphAddKernelNode_v2(GraphNode** node, Graph* graph, GraphNode* const* dependencies,
                               size_t count, const KernelParameters* parameters);
Result cuGraphInstantiateWithFlags(GraphExec** executable, Graph* graph, uint64_t flags);
Result cuGraphExecDestroy(GraphExec* executable);
Result cuGraphExecKernelNodeSetParams_v2(GraphExec* executable, GraphNode* node,
                                         const KernelParameters* parameters);
Result cuGraphLaunch(GraphExec* executable, Stream* stream);

// Only the current context's events are known. A query that finds an event incomplete runs its
// work, so the next one finds it complete.
Result cuEventCreate(Event** event, unsigned flags);
Result cuEventDestroy_v2(Event* event);
Result cuEventRecord(Event* event, Stream* stream);
Result cuEventQuery(Event* event);
Result cuEventSynchronize(Event* event);

Result cuMemAlloc_v2(uint64_t* address, size_t bytes);
Result cuMemFree_v2(uint64_t address);
// Only the current context takes the memory for pinned, and kernels cannot use it.
Result cuMemHostAlloc(void** address, size_t bytes, unsigned flags);
Result cuMemFreeHost(void* address);
Result cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes);
Result cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes);
Result cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Stream* stream);
Result cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Stream* stream);
Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream* stream);
Result cuMemsetD8Async(uint64_t to, uint8_t value, size_t bytes, Stream* stream);
Result cuPointerGetAttributes(unsigned count, const int* attributes, void** values,
                              uint64_t address);

// A link takes one input, which is PTX, and no options. Its image is the same PTX behind a header,
// and loads only on the same kind of device, with a driver that is no older.
Result cuLinkCreate_v2(unsigned count, const int* options, void** values, Link** link);
Result cuLinkAddData_v2(Link* link, int type, void* data, size_t bytes, const char* name,
                        unsigned count, const int* options, void** values);
Result cuLinkComplete(Link* link, void** image, size_t* bytes);
Result cuLinkDestroy(Link* link);

// The image must be PTX or a link's. An instruction that the interpreter lacks makes it invalid.
Result cuModuleLoadDataEx(Module** module, const void* image, unsigned count, const int* options,
                          void** values);
Result cuModuleUnload(Module* module);
Result cuModuleGetFunction(Function** function, Module* module, const char* name);
Result cuFuncSetAttribute(Function* function, int attribute, int value);
// `extra` is not supported.
Result cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream* stream, void** parameters, void** extra);
}

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_DRIVER_H_
