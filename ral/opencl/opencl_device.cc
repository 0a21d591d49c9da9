#include "ral/opencl/opencl_device.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ral/gpu/device_errors.h"
#include "ral/gpu/gpu_stream.h"
#include "ral/opencl/driver.h"
#include "shape_analysis/status.h"

namespace pliant::ral::opencl {
namespace {

// OpenCL has no query for the largest grid, and some drivers count its threads in 32 bits.
constexpr int64_t kMostBlockThreads = 1024;
constexpr int64_t kMostBlocks = INT32_MAX / kMostBlockThreads;

// One reference to an object of the driver's. Submitted work has references of its own.
template <typename Handle>
class Reference {
 public:
  Reference(const Driver& driver, const gpu::Entry<int(Handle)>& release, Handle handle)
      : driver_(driver), release_(release), handle_(handle) {}
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  ~Reference() { driver_.Call(release_, handle_).IgnoreError(); }

  Handle get() const { return handle_; }

 private:
  const Driver& driver_;
  const gpu::Entry<int(Handle)>& release_;
  Handle handle_;
};

using Queue = Reference<cl_command_queue>;
using Program = std::shared_ptr<const Reference<cl_program>>;

struct Kernel {
  Program program;
  std::string name;
};

class OpenClModule final : public Module {
 public:
  explicit OpenClModule(std::vector<Kernel> kernels) : kernels_(std::move(kernels)) {}

  Function function(size_t index) const override { return {const_cast<Kernel*>(&kernels_[index])}; }

 private:
  std::vector<Kernel> kernels_;
};

class OpenClDevice final : public Device {
 public:
  OpenClDevice(const Driver& driver, Description description, cl_context context)
      : driver_(driver),
        description_(std::move(description)),
        context_(driver, driver.clReleaseContext, context) {}

  absl::Status Start() {
    PLIANT_ASSIGN_OR_RETURN(uploads_, CreateQueue());
    return absl::OkStatus();
  }

  const Driver& driver() const { return driver_; }
  gpu::GridLimits limits() const {
    return {kMostBlocks, std::min(description_.group_items, kMostBlockThreads),
            description_.local_bytes};
  }

  Properties properties() const override {
    return {.units = description_.units,
            .scratch_bytes = description_.local_bytes,
            .memory_bytes = description_.global_bytes,
            .name = description_.name};
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) override;
  absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) override;
  absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;

  // Takes the outcome of a wait, and returns the first that failed. OpenCL leaves open what works
  // after a command has failed, so the device then counts as lost for good.
  absl::Status AfterWait(const absl::Status& outcome) {
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    return loss_.After(outcome, description_.name);
  }

  // clSVMFree does not wait for the work that uses the memory, which may be on any queue.
  void FreeWhenIdle(void* address) {
    if (!driver_.home.IsCurrent()) return;
    std::unique_lock lock(mutex_);
    const std::vector<std::weak_ptr<Queue>> queues = queues_;
    lock.unlock();
    for (const std::weak_ptr<Queue>& known : queues) {
      if (const std::shared_ptr<Queue> queue = known.lock()) driver_.clFinish(queue->get());
    }
    driver_.clSVMFree(context_.get(), address);
  }

 private:
  absl::StatusOr<std::shared_ptr<Queue>> CreateQueue();
  absl::StatusOr<Program> Build(const Code& code, uint32_t shuffled_threads);
  uint32_t SubGroupSize(cl_kernel kernel) const;

  const Driver& driver_;
  Description description_;
  Reference<cl_context> context_;
  std::shared_ptr<Queue> uploads_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Queue>> queues_;
  gpu::Loss loss_;
};

// Coarse-grained shared virtual memory, which unlike a cl_mem has an address.
class SvmBuffer final : public Buffer {
 public:
  SvmBuffer(OpenClDevice& device, void* address, size_t size)
      : Buffer(address, size), device_(device) {}
  ~SvmBuffer() override { device_.FreeWhenIdle(address()); }

 private:
  OpenClDevice& device_;
};

class OpenClEvent final : public Event {
 public:
  OpenClEvent(OpenClDevice& device, cl_event event)
      : device_(device), event_(device.driver(), device.driver().clReleaseEvent, event) {}

  absl::Status Wait() const override {
    cl_event event = event_.get();
    return device_.AfterWait(device_.driver().Call(device_.driver().clWaitForEvents, 1, &event));
  }

  absl::StatusOr<bool> Poll() const override {
    int state = 0;  // It is positive while the work goes on, and an error code if that failed.
    PLIANT_RETURN_IF_ERROR(device_.AfterWait(
        device_.driver().Call(device_.driver().clGetEventInfo, event_.get(),
                              CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr)));
    if (state < 0) return device_.AfterWait(Check("submitted work", state));
    return state == 0;
  }

  void* HandleOn(const Device& device) const override {
    return &device == &device_ ? event_.get() : nullptr;
  }

 private:
  OpenClDevice& device_;
  Reference<cl_event> event_;
};

class OpenClStream final : public gpu::GpuStream {
 public:
  OpenClStream(OpenClDevice& device, std::shared_ptr<Queue> queue)
      : GpuStream(device.limits()),
        device_(device),
        driver_(device.driver()),
        queue_(std::move(queue)) {}
  ~OpenClStream() override { Wait().IgnoreError(); }

  absl::StatusOr<std::unique_ptr<Event>> RecordEvent() override {
    cl_event handle = nullptr;
    PLIANT_RETURN_IF_ERROR(
        driver_.Call(driver_.clEnqueueBarrierWithWaitList, queue_->get(), 0, nullptr, &handle));
    auto event = std::make_unique<OpenClEvent>(device_, handle);
    // Without this the work need never start, however long another queue waits or the host polls.
    PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.clFlush, queue_->get()));
    return event;
  }

  absl::Status WaitFor(const Event& event) override {
    auto handle = static_cast<cl_event>(event.HandleOn(device_));
    if (handle == nullptr) return event.Wait();
    return driver_.Call(driver_.clEnqueueBarrierWithWaitList, queue_->get(), 1, &handle, nullptr);
  }

 private:
  // A cl_kernel holds its arguments, so streams cannot share one.
  struct OwnKernel {
    std::weak_ptr<const Reference<cl_program>> program;  // Expires with the module
    std::unique_ptr<Reference<cl_kernel>> kernel;
  };

  absl::StatusOr<cl_kernel> Instantiate(const Kernel& kernel) {
    const auto known = kernels_.find(&kernel);
    if (known != kernels_.end() && !known->second.program.expired()) {
      return known->second.kernel->get();
    }
    std::erase_if(kernels_, [](const auto& entry) { return entry.second.program.expired(); });
    PLIANT_ASSIGN_OR_RETURN(
        cl_kernel handle,
        driver_.Create(driver_.clCreateKernel, kernel.program->get(), kernel.name.c_str()));
    kernels_[&kernel] = {kernel.program, std::make_unique<Reference<cl_kernel>>(
                                             driver_, driver_.clReleaseKernel, handle)};
    return handle;
  }

  absl::Status SubmitGrid(Function function, const gpu::Grid& grid) override {
    PLIANT_ASSIGN_OR_RETURN(cl_kernel kernel, Instantiate(*static_cast<Kernel*>(function.handle)));
    unsigned index = 0;
    for (void* buffer : grid.buffers) {
      PLIANT_RETURN_IF_ERROR(
          driver_.Call(driver_.clSetKernelArgSVMPointer, kernel, index++, buffer));
    }
    for (const int64_t& scalar : grid.scalars) {
      PLIANT_RETURN_IF_ERROR(
          driver_.Call(driver_.clSetKernelArg, kernel, index++, sizeof scalar, &scalar));
    }
    PLIANT_RETURN_IF_ERROR(
        driver_.Call(driver_.clSetKernelArgSVMPointer, kernel, index++, grid.fault));
    // Local memory may not be empty.
    const size_t scratch = std::max<int64_t>(grid.scratch_bytes, PLIANT_GPU_BUFFER_ALIGNMENT);
    PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.clSetKernelArg, kernel, index, scratch, nullptr));
    const size_t local = grid.block_threads;
    const size_t global = grid.blocks * local;
    return Enqueue(driver_.clEnqueueNDRangeKernel, kernel, 1, nullptr, &global, &local);
  }

  absl::Status SubmitCopy(CopyKind /*kind*/, void* to, const void* from, size_t bytes) override {
    return Enqueue(driver_.clEnqueueSVMMemcpy, /*blocking=*/false, to, from, bytes);
  }

  absl::Status SubmitFill(void* to, uint8_t value, size_t bytes) override {
    return Enqueue(driver_.clEnqueueSVMMemFill, to, &value, sizeof value, bytes);
  }

  absl::Status Wait() override {
    return device_.AfterWait(driver_.Call(driver_.clFinish, queue_->get()));
  }

  // The queue is in order, so it needs no events.
  absl::Status Enqueue(const auto& entry, auto... arguments) {
    return driver_.Call(entry, queue_->get(), arguments..., 0, nullptr, nullptr);
  }

  OpenClDevice& device_;
  const Driver& driver_;
  std::shared_ptr<Queue> queue_;
  std::unordered_map<const Kernel*, OwnKernel> kernels_;
};

absl::StatusOr<std::shared_ptr<Queue>> OpenClDevice::CreateQueue() {
  PLIANT_ASSIGN_OR_RETURN(cl_command_queue handle,
                          driver_.Create(driver_.clCreateCommandQueueWithProperties, context_.get(),
                                         description_.device, nullptr));
  auto queue = std::make_shared<Queue>(driver_, driver_.clReleaseCommandQueue, handle);
  const std::scoped_lock lock(mutex_);
  std::erase_if(queues_, [](const std::weak_ptr<Queue>& known) { return known.expired(); });
  queues_.push_back(queue);
  return queue;
}

absl::StatusOr<std::unique_ptr<Buffer>> OpenClDevice::Allocate(size_t bytes) {
  PLIANT_RETURN_IF_ERROR(driver_.home.Check());
  const auto exhausted = [&](const auto&... why) {
    return gpu::CannotAllocate(bytes, description_.name,
                               absl::ResourceExhaustedError(absl::StrCat(why...)));
  };
  if (bytes > description_.largest_allocation) {
    return exhausted("its largest allocation is ", description_.largest_allocation);
  }
  void* address = driver_.clSVMAlloc(context_.get(), CL_MEM_READ_WRITE, std::max<size_t>(bytes, 1),
                                     PLIANT_BUFFER_ALIGNMENT);
  if (address == nullptr) return exhausted("clSVMAlloc failed");
  return std::make_unique<SvmBuffer>(*this, address, bytes);
}

absl::StatusOr<std::unique_ptr<Buffer>> OpenClDevice::Import(const void* data, size_t bytes) {
  PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, Allocate(bytes));
  if (bytes == 0) return buffer;
  PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.clEnqueueSVMMemcpy, uploads_->get(),
                                      /*blocking=*/true, buffer->address(), data, bytes, 0, nullptr,
                                      nullptr));
  return buffer;
}

absl::StatusOr<Program> OpenClDevice::Build(const Code& code, uint32_t shuffled_threads) {
  const std::string words(code.object);  // The driver may rely on their alignment.
  const absl::StatusOr<cl_program> handle =
      driver_.Create(driver_.clCreateProgramWithIL, context_.get(), words.data(), words.size());
  if (!handle.ok()) return gpu::CannotLoad(description_.name, handle.status(), "");
  auto program =
      std::make_shared<const Reference<cl_program>>(driver_, driver_.clReleaseProgram, *handle);
  if (shuffled_threads < PLIANT_GPU_WARP_THREADS) {
    const int result = driver_.clSetProgramSpecializationConstant(
        *handle, PLIANT_GPU_SHUFFLED_THREADS_ID, sizeof shuffled_threads, &shuffled_threads);
    // Code that demands its sub-group size has no such constant.
    if (result != CL_INVALID_SPEC_ID)
      PLIANT_RETURN_IF_ERROR(Check(driver_.clSetProgramSpecializationConstant.name, result));
  }
  const char* options =
      description_.rounds_divide_and_sqrt ? "-cl-fp32-correctly-rounded-divide-sqrt" : "";
  const absl::Status built = driver_.Call(driver_.clBuildProgram, *handle, 1, &description_.device,
                                          options, nullptr, nullptr);
  if (built.ok()) return program;
  return gpu::CannotLoad(
      description_.name, built,
      QueryText(driver_.clGetProgramBuildInfo, *handle, description_.device, CL_PROGRAM_BUILD_LOG));
}

// 1 if the driver does not tell. No thread then shuffles.
uint32_t OpenClDevice::SubGroupSize(cl_kernel kernel) const {
  const size_t threads = PLIANT_GPU_BLOCK_THREADS;
  size_t size = 0;
  const int result = driver_.clGetKernelSubGroupInfo(
      kernel, description_.device, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, sizeof threads,
      &threads, sizeof size, &size, nullptr);
  return result == 0 && std::has_single_bit(size) ? size : 1;
}

// A driver chooses each kernel's sub-group size as it builds. If one is narrower than the code was
// told, it is built again.
absl::StatusOr<std::unique_ptr<Module>> OpenClDevice::Load(const Code& code) {
  PLIANT_RETURN_IF_ERROR(gpu::CheckArchitecture(code, "spirv64"));
  PLIANT_RETURN_IF_ERROR(gpu::CheckFeatures(code, description_.name, description_.extensions));
  const bool shuffles = std::ranges::count(code.features, "cl_khr_subgroup_shuffle") > 0;
  std::vector<Kernel> kernels;
  for (uint32_t told = 0, least = PLIANT_GPU_WARP_THREADS;
       told != least && !code.functions.empty();) {
    told = least;
    PLIANT_ASSIGN_OR_RETURN(const Program program, Build(code, told));
    kernels.clear();
    for (const std::string& name : code.functions) {
      const absl::StatusOr<cl_kernel> kernel =
          driver_.Create(driver_.clCreateKernel, program->get(), name.c_str());
      if (!kernel.ok()) return gpu::CannotFind(name, kernel.status());
      if (shuffles) least = std::min(least, SubGroupSize(*kernel));
      driver_.clReleaseKernel(*kernel);
      kernels.push_back({program, name});
    }
  }
  return std::make_unique<OpenClModule>(std::move(kernels));
}

absl::StatusOr<std::unique_ptr<Stream>> OpenClDevice::CreateStream() {
  PLIANT_ASSIGN_OR_RETURN(std::shared_ptr<Queue> queue, CreateQueue());
  auto stream = std::make_unique<OpenClStream>(*this, std::move(queue));
  PLIANT_RETURN_IF_ERROR(stream->AllocateFault(*this));
  return stream;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number,
                                                     absl::Span<const std::string> features) {
  PLIANT_ASSIGN_OR_RETURN(const Driver* driver, Driver::Open());
  PLIANT_ASSIGN_OR_RETURN(std::vector<Description> all, DescribeDevices(*driver));
  PLIANT_ASSIGN_OR_RETURN(Description chosen, ChooseDevice(std::move(all), number, features));
  const intptr_t properties[] = {CL_CONTEXT_PLATFORM, reinterpret_cast<intptr_t>(chosen.platform),
                                 0};
  PLIANT_ASSIGN_OR_RETURN(cl_context context, driver->Create(driver->clCreateContext, properties, 1,
                                                             &chosen.device, nullptr, nullptr));
  auto device = std::make_unique<OpenClDevice>(*driver, std::move(chosen), context);
  PLIANT_RETURN_IF_ERROR(device->Start());
  return device;
}

}  // namespace pliant::ral::opencl
