// The entry points for errors, devices, contexts and streams.
#include <algorithm>
#include <cstdio>
#include <optional>

#include "tests/cuda_standin/context.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"
#include "tests/cuda_standin/races.h"

namespace pliant::standin {
namespace {

struct Error {
  Result result;
  const char* name;
  const char* text;
};

constexpr Error kErrors[] = {
    {kSuccess, "CUDA_SUCCESS", "no error"},
    {kInvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {kOutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {kNotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialized"},
    {kNoDevice, "CUDA_ERROR_NO_DEVICE", "no device"},
    {kInvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "no such device"},
    {kInvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {kNoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU", "the code is for another device"},
    {kInvalidPtx, "CUDA_ERROR_INVALID_PTX", "the PTX does not compile"},
    {kUnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is too new"},
    {kInvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {kNotFound, "CUDA_ERROR_NOT_FOUND", "no such symbol"},
    {kNotReady, "CUDA_ERROR_NOT_READY", "the work is not done yet"},
    {kIllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {kContextIsDestroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {kIllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction"},
    {kMisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {kLaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {kNotSupported, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
    {kDriverMismatch, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "the kernel driver does not match"},
    {kIllegalState, "CUDA_ERROR_ILLEGAL_STATE", "not possible in this state"},
    {kCaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not allowed during a capture"},
    {kCaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "the capture has failed"},
    {kCaptureImplicit, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", "would depend on a capture"},
    {kCaptureWrongThread, "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD", "another thread's capture"},
};

Result Describe(int result, const char* Error::* part, const char** out) {
  if (out == nullptr) return kInvalidValue;
  const Error* error = std::ranges::find(kErrors, result, &Error::result);
  *out = error == std::end(kErrors) ? nullptr : error->*part;
  return *out == nullptr ? kInvalidValue : kSuccess;
}

// By the numbers of CUdevice_attribute.
std::optional<int> DeviceAttribute(int attribute) {
  const std::pair<int, int64_t> values[] = {
      {1, kMaxThreads},
      {2, kMostBlockExtents[0]},
      {3, kMostBlockExtents[1]},
      {4, kMostBlockExtents[2]},
      {5, MostBlocks(0)},
      {6, MostBlocks(1)},
      {7, MostBlocks(2)},
      {8, kDefaultSharedBytes},
      {10, 32},  // The size of a warp
      {16, cudaStandinGet("multiprocessors")},
      {75, cudaStandinGet("capability") / 10},
      {76, cudaStandinGet("capability") % 10},
      {97, MostSharedBytes()},
  };
  for (const auto& [number, value] : values) {
    if (number == attribute) return value;
  }
  return std::nullopt;
}

// Runs `call` if there is such a device, and somewhere to put the answer.
Result WithDevice(int device, const void* out, const std::function<Result()>& call) {
  return WithDriver([&] {
    if (out == nullptr) return kInvalidValue;
    return device >= 0 && device < std::ssize(Contexts()) ? call() : kInvalidDevice;
  });
}

template <typename T>
Result Answer(T* out, std::type_identity_t<T> value) {
  if (out == nullptr) return kInvalidValue;
  *out = value;
  return kSuccess;
}

bool IsContext(const Context* context) {
  return std::ranges::any_of(Contexts(), [&](const Context& c) { return &c == context; });
}

Context* OwnerOf(const Stream* stream) {
  for (Context& context : Contexts()) {
    if (context.streams.contains(stream)) return &context;
  }
  return nullptr;
}

}  // namespace

Result cuDriverGetVersion(int* version) {
  return Answer(version, cudaStandinGet("driver_version"));
}

Result cuGetErrorName(int error, const char** name) { return Describe(error, &Error::name, name); }

Result cuGetErrorString(int error, const char** text) {
  return Describe(error, &Error::text, text);
}

Result cuDeviceGetCount(int* count) {
  return WithDriver([&] { return Answer(count, Contexts().size()); });
}

Result cuDeviceGet(int* device, int ordinal) {
  return WithDevice(ordinal, device, [&] { return Answer(device, ordinal); });
}

Result cuDeviceGetName(char* name, int bytes, int device) {
  return WithDevice(device, name, [&] {
    if (bytes <= 0) return kInvalidValue;
    std::snprintf(name, bytes, "Stand-in GPU %d", device);
    return kSuccess;
  });
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return WithDevice(device, value, [&] {
    const std::optional<int> known = DeviceAttribute(attribute);
    return known ? Answer(value, *known) : Refuse(kInvalidValue, "unknown device attribute");
  });
}

Result cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return WithDevice(device, bytes, [&] { return Answer(bytes, cudaStandinGet("memory_bytes")); });
}

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  return WithDevice(device, static_cast<void*>(context), [&] {
    if (Contexts()[device].retains++ == 0) Contexts()[device].id = NewHandle();
    return Answer(context, &Contexts()[device]);
  });
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  return WithDevice(device, &device, [&] {
    Context& context = Contexts()[device];
    if (context.retains == 0) return Refuse(kInvalidContext, "the context is not retained");
    if (--context.retains == 0) context.Reset();
    return kSuccess;
  });
}

Result cuCtxGetCurrent(Context** context) {
  return WithDriver(
      [&] { return Answer(context, ContextStack().empty() ? nullptr : ContextStack().back()); });
}

Result cuCtxSetCurrent(Context* context) {
  return WithDriver([&] {
    if (context != nullptr && !IsContext(context)) return kInvalidContext;
    if (!ContextStack().empty()) ContextStack().pop_back();
    if (context != nullptr) ContextStack().push_back(context);
    return kSuccess;
  });
}

Result cuCtxPushCurrent_v2(Context* context) {
  return WithDriver([&] {
    if (!IsContext(context)) return context == nullptr ? kInvalidValue : kInvalidContext;
    ContextStack().push_back(context);
    return kSuccess;
  });
}

Result cuCtxPopCurrent_v2(Context** context) {
  return WithDriver([&] {
    if (ContextStack().empty()) return kInvalidContext;
    if (context != nullptr) *context = ContextStack().back();
    ContextStack().pop_back();
    return kSuccess;
  });
}

Result cuCtxGetId(Context* context, uint64_t* id) {
  if (context == nullptr) return WithContext([&](Context& own) { return Answer(id, own.id); });
  return WithDriver([&] {
    if (!IsContext(context)) return kInvalidContext;
    return context->retains == 0 ? kContextIsDestroyed : Answer(id, context->id);
  });
}

Result cuCtxSynchronize() { return WithContext(&Context::WaitForAll); }

Result cuStreamCreate(Stream** stream, unsigned flags) {
  return WithContext([&](Context& context) {
    if (stream == nullptr || flags > kNonBlockingStream) return kInvalidValue;
    *stream = NewHandle<Stream>();
    context.streams[*stream] = flags ? Context::Order::kNonBlocking : Context::Order::kBlocking;
    cudaStandinAdd("live_streams", 1);
    return kSuccess;
  });
}

// Its work stays pending, for a wait on the whole context to run.
Result cuStreamDestroy_v2(Stream* stream) {
  return WithContext([&](Context& context) {
    if (context.streams.erase(stream) == 0) return kInvalidHandle;
    cudaStandinAdd("live_streams", -1);
    return kSuccess;
  });
}

Result cuStreamSynchronize(Stream* stream) {
  return WithContextIfSafe([&](Context& context) { return context.Wait(stream); });
}

Result cuStreamGetCtx(Stream* stream, Context** context) {
  if (IsSpecial(stream)) return WithContext([&](Context& own) { return Answer(context, &own); });
  return WithDriver([&] {
    Context* owner = OwnerOf(stream);
    return owner != nullptr ? Answer(context, owner) : kInvalidHandle;
  });
}

}  // namespace pliant::standin
