// The back ends that the tests run on, and a short way to give them work.
#ifndef PLIANT_TESTS_RAL_BACK_ENDS_H_
#define PLIANT_TESTS_RAL_BACK_ENDS_H_

#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ral/cpu/cpu_device.h"
#include "ral/cpu/host.h"
#include "ral/cpu/workers.h"
#include "ral/cuda/cuda_api.h"
#include "ral/cuda/cuda_device.h"
#include "ral/device.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/opencl/driver.h"
#include "ral/opencl/opencl_device.h"
#include "ral/scratchpad/instructions.h"
#include "ral/scratchpad/scratchpad_device.h"
#include "ral/vulkan/description.h"
#include "ral/vulkan/shader_abi.h"
#include "ral/vulkan/vulkan_device.h"
#include "tests/ral/test_kernels.h"

namespace pliant::ral {

using Ints = std::vector<int64_t>;

inline constexpr int64_t kCostly = 100000;

inline Ints Iota(int64_t count, int64_t first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

MATCHER_P2(FailsWith, code, text, "") {
  return arg.code() == code && arg.message().find(text) != absl::string_view::npos;
}

struct BackEnd {
  const char* name;
  absl::StatusOr<std::unique_ptr<Device>> (*create)(int number);
  const char* gpu_architecture = nullptr;
  const char* extension = "o";  // Of its test kernels
  // Arranges that the next kernel is accepted and then fails. Returns false if it cannot.
  bool (*fail_next_kernel)() = nullptr;

  std::string architecture() const {
    return std::string(gpu_architecture == nullptr ? cpu::HostArchitecture() : gpu_architecture);
  }
  std::string object() const { return ReadTestObject("test_kernels", extension); }
  std::vector<std::string> functions() const {
    return gpu_architecture == nullptr ? TestKernelNames() : GpuTestKernelNames();
  }
  absl::StatusOr<std::unique_ptr<Module>> Load(Device& device,
                                               absl::Span<const std::string> features = {}) const {
    return device.Load({architecture(), features, object(), functions()});
  }
};

template <int kThreads, cpu::Guard kGuard = cpu::Guard::kNone>
absl::StatusOr<std::unique_ptr<Device>> CreateCpu(int /*number*/) {
  return cpu::CreateDevice({std::make_shared<cpu::Workers>(kThreads), kGuard});
}

inline constexpr BackEnd kCpus[] = {{"one_thread", CreateCpu<1>},
                                    {"threads", CreateCpu<5>},
                                    {"guard_after", CreateCpu<2, cpu::Guard::kAfter>},
                                    {"guard_before", CreateCpu<2, cpu::Guard::kBefore>}};
// Only the stand-in for NVIDIA's driver can be told to fail.
inline bool FailNextCudaKernel() {
  gpu::Entry<void(const char*, int64_t)> set = {{"cudaStandinSet"}};
  if (!gpu::OpenLibrary("libcuda.so.1", {&set}).ok()) return false;
  set("launch_fault", cuda::kIllegalAddress);
  return true;
}

// No driver can be told to, so the next wait for an event is given the answer of one that failed.
// The next copy is refused as if memory had run out, which drivers do after such a failure.
inline bool FailNextOpenClKernel() {
  static auto& entry = const_cast<opencl::Driver*>(opencl::Driver::Open().value())->clWaitForEvents;
  static void* const kReal = entry.address;
  entry.address = reinterpret_cast<void*>(+[](unsigned count, const cl_event* events) {
    entry.address = kReal;
    entry(count, events);
    return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
  });
  static auto& copy =
      const_cast<opencl::Driver*>(opencl::Driver::Open().value())->clEnqueueSVMMemcpy;
  static void* const kRealCopy = copy.address;
  copy.address = reinterpret_cast<void*>(+[] {
    copy.address = kRealCopy;
    return CL_OUT_OF_RESOURCES;
  });
  return true;
}

// The same for Vulkan.
inline bool FailNextVulkanKernel() {
  static auto& entry =
      const_cast<vulkan::Driver*>(vulkan::Driver::Open().value())->vkWaitSemaphores;
  static void* const kReal = entry.address;
  entry.address = reinterpret_cast<void*>(+[](VkDevice device, const VkSemaphoreWaitInfo* info,
                                              uint64_t timeout) {
    const VkResult result = reinterpret_cast<PFN_vkWaitSemaphores>(kReal)(device, info, timeout);
    if (timeout == 0) return result;
    entry.address = kReal;
    return VK_ERROR_DEVICE_LOST;
  });
  return true;
}

// These use whichever driver the environment leads to.
inline constexpr BackEnd kCuda = {"driver", [](int number) { return cuda::CreateDevice(number); },
                                  "nvptx64", "ptx", FailNextCudaKernel};
inline constexpr BackEnd kOpenCl = {"driver",
                                    [](int number) { return opencl::CreateDevice(number); },
                                    "spirv64", "spv", FailNextOpenClKernel};
inline constexpr BackEnd kVulkan = {"driver",
                                    [](int number) { return vulkan::CreateDevice(number); },
                                    vulkan::kArchitecture, "shaders", FailNextVulkanKernel};

inline constexpr BackEnd kScratchpad = {
    "simulator", [](int number) { return scratchpad::CreateDevice(number, {}); },
    scratchpad::kArchitecture, "sp"};

inline void PrintTo(const BackEnd& back_end, std::ostream* out) { *out << back_end.name; }
inline std::string NameOfBackEnd(const ::testing::TestParamInfo<BackEnd>& info) {
  return info.param.name;
}

// A stream, and buffers that last as long as it does.
class Session {
 public:
  Session(Device& device, const Module& module)
      : device_(device), module_(module), stream_(device.CreateStream().value()) {}

  Stream& stream() { return *stream_; }

  void* Allocate(size_t bytes) {
    return buffers_.emplace_back(device_.Allocate(bytes).value())->address();
  }

  template <typename T>
  void* Upload(const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    void* address = Allocate(bytes);
    EXPECT_EQ(stream_->Copy(CopyKind::kHostToDevice, address, values.data(), bytes),
              absl::OkStatus());
    EXPECT_FALSE(stream_->Synchronize().value());
    return address;
  }

  template <typename T = int64_t>
  std::vector<T> Download(const void* from, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(stream_->Copy(CopyKind::kDeviceToHost, values.data(), from, count * sizeof(T)),
              absl::OkStatus());
    EXPECT_FALSE(stream_->Synchronize().value());
    return values;
  }

  // A block is one warp, unless the launch says otherwise.
  absl::Status Try(TestKernel kernel, Launch launch) {
    if (launch.block_threads == 0) launch.block_threads = PLIANT_GPU_WARP_THREADS;
    return stream_->LaunchKernel(module_.function(kernel), launch);
  }

  void Run(TestKernel kernel, const Launch& launch) {
    EXPECT_EQ(Try(kernel, launch), absl::OkStatus());
  }

  void ExpectUsable() {
    void* out = Allocate(24);
    Run(kAffine, {{Upload(Iota(3)), out}, {2, 1}, 3});
    EXPECT_EQ(Download(out, 3), Ints({1, 3, 5}));
  }

 private:
  Device& device_;
  const Module& module_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::unique_ptr<Stream> stream_;
};

// A device with the test kernels, and a session on it.
class DeviceTest : public ::testing::Test {
 protected:
  // Skips the test if the machine has no such device.
  void Open(const BackEnd& back_end) {
    absl::StatusOr<std::unique_ptr<Device>> device = back_end.create(0);
    if (absl::IsFailedPrecondition(device.status())) GTEST_SKIP() << device.status().message();
    ASSERT_EQ(device.status(), absl::OkStatus());
    device_ = std::move(*device);
    absl::StatusOr<std::unique_ptr<Module>> module = back_end.Load(*device_);
    ASSERT_EQ(module.status(), absl::OkStatus());
    module_ = std::move(*module);
    session_.emplace(*device_, *module_);
  }

  void Close() {
    session_.reset();
    module_.reset();
    device_.reset();
  }

  Stream& stream() { return session_->stream(); }

  std::unique_ptr<Device> device_;
  std::unique_ptr<Module> module_;
  std::optional<Session> session_;
};

class BackEndTest : public DeviceTest, public ::testing::WithParamInterface<BackEnd> {
 protected:
  void SetUp() override { Open(GetParam()); }
};

}  // namespace pliant::ral

#endif  // PLIANT_TESTS_RAL_BACK_ENDS_H_
