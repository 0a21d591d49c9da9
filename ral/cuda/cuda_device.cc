#include "ral/cuda/cuda_device.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ral/cuda/context.h"
#include "ral/cuda/matmul.h"
#include "ral/cuda/ptx_loader.h"
#include "ral/cuda/queue.h"
#include "ral/gpu/device_errors.h"
#include "ral/gpu/gpu_stream.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cuda {
namespace {

// A kernel that is to have more dynamic shared memory than this must ask for it.
constexpr int64_t kDefaultSharedBytes = 48 << 10;

class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(Queues& queues, Address address, size_t size)
      : Buffer(std::bit_cast<void*>(address), size), queues_(queues) {}
  ~CudaBuffer() override {
    queues_.FreeWhenIdle(queues_.context().driver().cuMemFree_v2, AddressOf(address()));
  }

 private:
  Queues& queues_;
};

class PinnedBuffer final : public Buffer {
 public:
  PinnedBuffer(Queues& queues, void* address, size_t size)
      : Buffer(address, size), queues_(queues) {}
  ~PinnedBuffer() override {
    queues_.FreeWhenIdle(queues_.context().driver().cuMemFreeHost, static_cast<void*>(address()));
  }

 private:
  Queues& queues_;
};

struct Kernel {
  Handle function = nullptr;
  std::atomic<bool> has_all_shared_memory = false;
};

class CudaModule final : public Module {
 public:
  CudaModule(Queues& queues, Handle module)
      : queues_(queues), context_(queues.context()), module_(module) {}
  ~CudaModule() override {
    if (module_ != nullptr) queues_.Unload(module_);
  }

  absl::Status FindKernels(absl::Span<const std::string> names) {
    kernels_ = std::make_unique<Kernel[]>(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const absl::Status status = context_.Call(context_.driver().cuModuleGetFunction,
                                                &kernels_[i].function, module_, names[i].c_str());
      if (!status.ok()) return gpu::CannotFind(names[i], status);
    }
    return absl::OkStatus();
  }

  Function function(size_t index) const override { return {&kernels_[index]}; }

 private:
  Queues& queues_;
  const Context& context_;
  Handle module_;  // Null without kernels
  std::unique_ptr<Kernel[]> kernels_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(std::unique_ptr<Context> context, absl::Span<const std::string> library_folders)
      : context_(std::move(context)),
        driver_(context_->driver()),
        queues_(*context_),
        library_folders_(library_folders.begin(), library_folders.end()) {}
  ~CudaDevice() override {
    if (uploads_ != nullptr) context_->Call(driver_.cuStreamDestroy_v2, uploads_).IgnoreError();
  }

  absl::Status Start();

  const Context& context() const { return *context_; }
  Queues& queues() { return queues_; }
  const gpu::GridLimits& limits() const { return limits_; }
  // It is opened when it is first asked about.
  absl::StatusOr<const Blas*> blas() const {
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    std::call_once(blas_opened_, [&] { blas_ = Blas::Open(*context_, library_folders_); });
    return blas_;
  }

  Properties properties() const override {
    return {
        .units = units_,
        .scratch_bytes = limits_.scratch_bytes,
        .has_matmul = blas().ok(),
        .memory_bytes = static_cast<int64_t>(memory_bytes_),
    };
  }

  absl::Status CheckLibraryFor(const LibraryCall& /*call*/) const override {
    return blas().status();
  }

  absl::Status CheckOwns(const void* address, size_t bytes) const override;
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) override;
  absl::StatusOr<std::unique_ptr<Buffer>> AllocatePinned(size_t bytes) override;
  bool IsPageable(const void* address) const override;
  absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) override;
  absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;

 private:
  absl::Status CheckFeature(const std::string& feature) const;

  std::unique_ptr<Context> context_;
  const Driver& driver_;
  Queues queues_;
  std::vector<std::string> library_folders_;
  std::string name_;
  int capability_ = 0;  // 86 for 8.6
  int64_t units_ = 0;
  size_t memory_bytes_ = 0;
  gpu::GridLimits limits_;
  Handle uploads_ = nullptr;  // A stream
  mutable std::once_flag blas_opened_;
  mutable absl::StatusOr<const Blas*> blas_;
};

// The driver keeps the errors that lose a device, and gives them to every later call.
class CudaEvent final : public Event {
 public:
  CudaEvent(const CudaDevice& device, Handle event)
      : device_(device), context_(device.context()), event_(event) {}
  ~CudaEvent() override {
    context_.Call(context_.driver().cuEventDestroy_v2, event_).IgnoreError();
  }

  absl::Status Wait() const override {
    return context_.Call(context_.driver().cuEventSynchronize, event_);
  }

  absl::StatusOr<bool> Poll() const override {
    const Context::Scope scope(context_);
    PLIANT_RETURN_IF_ERROR(scope.status());
    const int result = context_.driver().cuEventQuery(event_);
    if (result == 0 || result == kNotReady) return result == 0;
    return context_.driver().Check(context_.driver().cuEventQuery.name, result);
  }

  void* HandleOn(const Device& device) const override {
    return &device == &device_ ? event_ : nullptr;
  }

 private:
  const Device& device_;
  const Context& context_;
  Handle event_;
};

class CudaStream final : public gpu::GpuStream {
 public:
  CudaStream(CudaDevice& device, Handle own)
      : GpuStream(device.limits()),
        device_(device),
        context_(device.context()),
        driver_(context_.driver()),
        queue_(device.queues(), own) {}

  absl::Status CallLibrary(const LibraryCall& call, const Launch& launch) override {
    const auto* matmul = std::get_if<Matmul>(&call);
    if (matmul == nullptr) return Stream::CallLibrary(call, launch);
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    if (matmuls_ == nullptr) {
      PLIANT_ASSIGN_OR_RETURN(const Blas* blas, device_.blas());
      PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> workspace,
                              device_.Allocate(Matmuls::kWorkspaceBytes));
      matmuls_ = std::make_unique<Matmuls>(*blas, std::move(workspace));
    }
    return queue_.Submit(
        [&](Handle stream) { return matmuls_->Submit(*matmul, launch, *this, stream); });
  }

  void Flush() override { queue_.Flush(); }

  absl::StatusOr<std::unique_ptr<Event>> RecordEvent() override {
    Handle handle = nullptr;
    PLIANT_RETURN_IF_ERROR(context_.Call(driver_.cuEventCreate, &handle, kNoTiming));
    auto event = std::make_unique<CudaEvent>(device_, handle);
    PLIANT_RETURN_IF_ERROR(queue_.Call(driver_.cuEventRecord, handle));
    return event;
  }

  absl::Status WaitFor(const Event& event) override {
    Handle handle = event.HandleOn(device_);
    if (handle == nullptr) {
      Flush();
      return event.Wait();
    }
    return queue_.Submit(
        [&](Handle stream) { return driver_.Call(driver_.cuStreamWaitEvent, stream, handle, 0); });
  }

  absl::Status UseNative(std::optional<void*> stream) override { return queue_.UseNative(stream); }

 private:
  absl::Status SubmitGrid(Function function, const gpu::Grid& grid) override {
    Kernel& kernel = *static_cast<Kernel*>(function.handle);
    if (grid.scratch_bytes > kDefaultSharedBytes && !kernel.has_all_shared_memory) {
      // Streams share the attribute, so it is only ever given this one value.
      PLIANT_RETURN_IF_ERROR(context_.Call(driver_.cuFuncSetAttribute, kernel.function,
                                           kFunctionSharedBytes, device_.limits().scratch_bytes));
      kernel.has_all_shared_memory = true;
    }
    return queue_.Launch(kernel.function, grid);
  }

  absl::Status SubmitCopy(CopyKind kind, void* to, const void* from, size_t bytes) override {
    if (kind == CopyKind::kHostToDevice) {
      return queue_.Call(driver_.cuMemcpyHtoDAsync_v2, AddressOf(to), from, bytes);
    }
    if (kind == CopyKind::kDeviceToHost) {
      return queue_.Call(driver_.cuMemcpyDtoHAsync_v2, to, AddressOf(from), bytes);
    }
    return queue_.Call(driver_.cuMemcpyDtoDAsync_v2, AddressOf(to), AddressOf(from), bytes);
  }

  absl::Status SubmitFill(void* to, uint8_t value, size_t bytes) override {
    return queue_.Call(driver_.cuMemsetD8Async, AddressOf(to), value, bytes);
  }

  absl::Status Wait() override { return queue_.Wait(); }

  CudaDevice& device_;
  const Context& context_;
  const Driver& driver_;
  Queue queue_;
  std::unique_ptr<Matmuls> matmuls_;
};

absl::Status CudaDevice::Start() {
  const int device = context_->device();
  absl::Status status;
  const auto attribute = [&](int which) {
    int value = 0;
    status.Update(driver_.Call(driver_.cuDeviceGetAttribute, &value, which, device));
    return value;
  };
  capability_ = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  units_ = attribute(kMultiprocessors);
  limits_ = {attribute(kMostBlocks), attribute(kMostBlockThreads), attribute(kMostSharedBytes)};
  PLIANT_RETURN_IF_ERROR(status);
  char name[256] = {};
  PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuDeviceGetName, name, sizeof name - 1, device));
  name_ = name;
  PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuDeviceTotalMem_v2, &memory_bytes_, device));
  return context_->Call(driver_.cuStreamCreate, &uploads_, kNonBlocking);
}

absl::Status CudaDevice::CheckOwns(const void* address, size_t bytes) const {
  if (bytes == 0) return absl::OkStatus();
  unsigned type = 0;
  unsigned managed = 0;
  int device = 0;
  Address start = 0;
  size_t size = 0;
  int attributes[] = {kPointerMemoryType, kPointerIsManaged, kPointerDevice, kPointerRangeStart,
                      kPointerRangeSize};
  void* values[] = {&type, &managed, &device, &start, &size};
  const Context::Scope scope(*context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
  const int result =
      driver_.cuPointerGetAttributes(std::size(attributes), attributes, values, AddressOf(address));
  // For memory that is not the driver's, it may give either this error or zeros.
  if (result != kInvalidContext) {
    PLIANT_RETURN_IF_ERROR(driver_.Check(driver_.cuPointerGetAttributes.name, result));
  }
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat("the address 0x", absl::Hex(AddressOf(address)), why...));
  };
  if (managed == 0 && type != kDeviceMemory) return refuse(" is not in CUDA device memory");
  if (managed == 0 && device != context_->device()) {
    return refuse(" is on CUDA device ", device, ", not on device ", context_->device());
  }
  const size_t left = start + size - AddressOf(address);
  if (bytes > left) {
    return refuse(" has ", left, " bytes left in its allocation, but ", bytes, " are needed");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Buffer>> CudaDevice::Allocate(size_t bytes) {
  Address address = 0;
  // The driver refuses to allocate nothing, and may call an absurd size invalid.
  const absl::Status status =
      bytes > memory_bytes_
          ? absl::ResourceExhaustedError(absl::StrCat("it has ", memory_bytes_, " in all"))
          : context_->Call(driver_.cuMemAlloc_v2, &address, std::max<size_t>(bytes, 1));
  if (!status.ok()) return gpu::CannotAllocate(bytes, name_, status);
  return std::make_unique<CudaBuffer>(queues_, address, bytes);
}

absl::StatusOr<std::unique_ptr<Buffer>> CudaDevice::AllocatePinned(size_t bytes) {
  void* address = nullptr;
  PLIANT_RETURN_IF_ERROR(
      context_->Call(driver_.cuMemHostAlloc, &address, std::max<size_t>(bytes, 1), 0));
  return std::make_unique<PinnedBuffer>(queues_, address, bytes);
}

bool CudaDevice::IsPageable(const void* address) const {
  // In the child of a fork, pinned memory is gone, so the caller must not turn to it.
  const Context::Scope scope(*context_);
  if (!scope.status().ok()) return false;
  // The type stays 0 for memory that the driver does not know, whether or not that is an error.
  unsigned type = 0;
  int attribute = kPointerMemoryType;
  void* value = &type;
  driver_.cuPointerGetAttributes(1, &attribute, &value, AddressOf(address));
  return type == 0;
}

absl::StatusOr<std::unique_ptr<Buffer>> CudaDevice::Import(const void* data, size_t bytes) {
  PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, Allocate(bytes));
  if (bytes == 0) return buffer;
  // Even cuMemcpyHtoD may return once pageable memory is staged, and no other stream would wait.
  PLIANT_RETURN_IF_ERROR(context_->Call(driver_.cuMemcpyHtoDAsync_v2, AddressOf(buffer->address()),
                                        data, bytes, uploads_));
  PLIANT_RETURN_IF_ERROR(context_->Call(driver_.cuStreamSynchronize, uploads_));
  return buffer;
}

absl::Status CudaDevice::CheckFeature(const std::string& feature) const {
  absl::string_view digits = feature;
  int needed = 0;
  if (absl::ConsumePrefix(&digits, "sm_") && absl::SimpleAtoi(digits, &needed) &&
      needed <= capability_) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat("the code needs what ", name_, ", an sm_",
                                                    capability_, " device, lacks: ", feature));
}

absl::StatusOr<std::unique_ptr<Module>> CudaDevice::Load(const Code& code) {
  PLIANT_RETURN_IF_ERROR(gpu::CheckArchitecture(code, "nvptx64"));
  for (const std::string& feature : code.features) PLIANT_RETURN_IF_ERROR(CheckFeature(feature));
  if (code.functions.empty()) return std::make_unique<CudaModule>(queues_, nullptr);
  PLIANT_ASSIGN_OR_RETURN(Handle handle, LoadPtx(*context_, code, name_, capability_));
  auto module = std::make_unique<CudaModule>(queues_, handle);
  PLIANT_RETURN_IF_ERROR(module->FindKernels(code.functions));
  return module;
}

absl::StatusOr<std::unique_ptr<Stream>> CudaDevice::CreateStream() {
  Handle handle = nullptr;
  // Non-blocking, so that it neither waits for the program's default stream nor holds it up.
  PLIANT_RETURN_IF_ERROR(context_->Call(driver_.cuStreamCreate, &handle, kNonBlocking));
  auto stream = std::make_unique<CudaStream>(*this, handle);
  PLIANT_RETURN_IF_ERROR(stream->AllocateFault(*this));
  return stream;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(
    int number, absl::Span<const std::string> library_folders) {
  PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Context> context, Context::Retain(number));
  auto device = std::make_unique<CudaDevice>(std::move(context), library_folders);
  PLIANT_RETURN_IF_ERROR(device->Start());
  return device;
}

}  // namespace pliant::ral::cuda
