// How the GPU back ends find their libraries and devices, and what they say when they cannot.
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ral/gpu/driver_library.h"
#include "ral/opencl/driver.h"
#include "ral/opencl/llvm_isolation.h"
#include "tests/proto/temporary_folder.h"
#include "tests/ral/back_ends.h"

namespace pliant::ral {
namespace {

using enum absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::ExitedWithCode;
using ::testing::UnorderedElementsAre;

constexpr char kNoDrivers[] = PLIANT_TEST_OBJECTS "/no-drivers";
constexpr char kStandin[] = PLIANT_TEST_OBJECTS "/../cuda_standin";

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), /*replace=*/1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// A program reads LD_LIBRARY_PATH as it starts, so `report` runs in a new one.
void ExpectReport(const std::string& folders, std::string (*report)(), const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const char* others = std::getenv("LD_LIBRARY_PATH");
  const ScopedVariable path("LD_LIBRARY_PATH", others ? folders + ":" + others : folders);
  EXPECT_EXIT((std::cerr << report(), _exit(0)), ExitedWithCode(0), pattern);
}

TEST(DriversTest, SaysThatThereIsNoCudaDriver) {
  ExpectReport(
      kNoDrivers, [] { return cuda::CreateDevice(0).status().ToString(); },
      "FAILED_PRECONDITION: no CUDA driver: .*libcuda.so.1.*; install NVIDIA's driver");
}

TEST(DriversTest, SaysThatThereIsNoOpenClDriver) {
  ExpectReport(
      kNoDrivers, [] { return opencl::CreateDevice(0).status().ToString(); },
      "FAILED_PRECONDITION: no OpenCL driver: .*libOpenCL.so.1.*; install a loader");
}

TEST(DriversTest, SaysThatThereIsNoVulkanDriver) {
  ExpectReport(
      kNoDrivers, [] { return vulkan::CreateDevice(0).status().ToString(); },
      "FAILED_PRECONDITION: no Vulkan driver: .*libvulkan.so.1.*; install a loader");
}

TEST(DriversTest, CudaDoesWithoutCublas) {
  const auto report = [] {
    const std::unique_ptr<Device> device = cuda::CreateDevice(0).value();
    const absl::Status status = device->CreateStream().value()->CallLibrary(Matmul(), {.work = 1});
    return (device->properties().has_matmul ? "offered, " : "absent, ") + status.ToString();
  };
  ExpectReport(
      std::string(kStandin) + ":" + kNoDrivers, report,
      "absent, FAILED_PRECONDITION: cuBLASLt is not available .*libcublasLt.so.12.*pip install "
      "nvidia-cublas-cu12");
}

TEST(DriversTest, CudaLooksForCublasInTheFoldersThatItIsGiven) {
  const auto report = [] {
    const std::string folders[] = {kNoDrivers, "/no/such/folder",
                                   std::string(kStandin) + "/cublas"};
    const absl::Status found = cuda::CreateDevice(0, folders).value()->CheckLibraryFor(Matmul());
    return found.ok() ? "offered" : found.ToString();
  };
  ExpectReport(std::string(kStandin) + ":" + kNoDrivers, report, "^offered$");
}

TEST(DriversTest, NamesTheFunctionThatAnOldLibraryLacks) {
  gpu::Symbol present = {"getpid"};
  gpu::Symbol absent = {"cuInit"};
  EXPECT_THAT(gpu::OpenLibrary("libc.so.6", {&present, &absent}),
              FailsWith(kFailedPrecondition, "libc.so.6 is too old: it has no cuInit"));
}

opencl::Description Usable(std::string name, bool is_gpu) {
  return {.name = std::move(name),
          .is_gpu = is_gpu,
          .available = true,
          .takes_spirv = true,
          .has_svm = true,
          .address_bits = 64,
          .group_items = PLIANT_GPU_BLOCK_THREADS,
          .local_bytes = PLIANT_GPU_SCRATCH_BYTES};
}

TEST(DriversTest, CountsUsableOpenClDevicesWithGpusFirst) {
  std::vector devices = {Usable("cpu", false), Usable("old", true), Usable("a", true),
                         Usable("b", true)};
  devices[1].takes_spirv = false;
  devices[1].has_svm = false;
  devices[3].extensions = {"cl_khr_fp64"};
  const auto name = [&](int number) { return opencl::ChooseDevice(devices, number).value().name; };
  EXPECT_THAT((std::vector{name(0), name(1), name(2)}), ElementsAre("a", "b", "cpu"));
  EXPECT_THAT(opencl::ChooseDevice(devices, 3).status(),
              FailsWith(kInvalidArgument, "has 3, numbered from 0; old takes no SPIR-V"));
  EXPECT_THAT(opencl::ChooseDevice({devices[1]}, 0).status(),
              FailsWith(kFailedPrecondition,
                        "no usable OpenCL device; old takes no SPIR-V 1.3 through OpenCL 2.2 or "
                        "later, has no shared virtual memory"));
  EXPECT_EQ(opencl::ChooseDevice(devices, 0, {"cl_khr_fp64"}).value().name, "b");
  EXPECT_THAT(opencl::ChooseDevice({devices[2]}, 0, {"cl_khr_fp64"}).status(),
              FailsWith(kFailedPrecondition, "a lacks cl_khr_fp64"));
}

TEST(DriversTest, CountsUsableVulkanDevicesWithDiscreteGpusFirst) {
  const auto usable = [](const char* name, VkPhysicalDeviceType type) {
    return vulkan::Description{
        .name = name,
        .type = type,
        .version = VK_API_VERSION_1_2,
        .feature_names = {"bufferDeviceAddress", "timelineSemaphore", "shaderInt64",
                          "shaderSignedZeroInfNanPreserveFloat32"},
        .compute_family = 0,
        .least_subgroup = 128,
        .limits = {.maxComputeSharedMemorySize = PLIANT_GPU_SCRATCH_BYTES,
                   .maxComputeWorkGroupInvocations = PLIANT_GPU_BLOCK_THREADS,
                   .maxComputeWorkGroupSize = {PLIANT_GPU_BLOCK_THREADS}}};
  };
  std::vector devices = {usable("cpu", VK_PHYSICAL_DEVICE_TYPE_CPU),
                         usable("small", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU),
                         usable("large", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)};
  const auto name = [&](int number) { return vulkan::ChooseDevice(devices, number).value().name; };
  EXPECT_THAT((std::vector{name(0), name(1), name(2)}), ElementsAre("large", "small", "cpu"));
  devices[1].feature_names.emplace_back("shaderFloat64");
  EXPECT_EQ(vulkan::ChooseDevice(devices, 0, {"shaderFloat64"}).value().name, "small");
  devices[0].version = VK_API_VERSION_1_1;
  std::erase(devices[1].feature_names, "shaderInt64");
  devices[2].least_subgroup = 1;
  EXPECT_THAT(vulkan::ChooseDevice(devices, 0).status(),
              FailsWith(kFailedPrecondition,
                        "no usable Vulkan device; cpu has no Vulkan 1.2; small lacks shaderInt64; "
                        "large has no shuffles among 4 threads"));
}

TEST(DriversTest, ChoosesCooperativeMatricesThatSuitSomeSubgroup) {
  const auto halves = [](uint32_t m, uint32_t n, uint32_t k,
                         VkComponentTypeKHR sums = VK_COMPONENT_TYPE_FLOAT32_KHR) {
    return VkCooperativeMatrixPropertiesKHR{.MSize = m,
                                            .NSize = n,
                                            .KSize = k,
                                            .AType = VK_COMPONENT_TYPE_FLOAT16_KHR,
                                            .BType = VK_COMPONENT_TYPE_FLOAT16_KHR,
                                            .CType = sums,
                                            .ResultType = sums,
                                            .scope = VK_SCOPE_SUBGROUP_KHR};
  };
  const std::vector offered = {halves(16, 16, 32, VK_COMPONENT_TYPE_FLOAT16_KHR), halves(16, 16, 8),
                               halves(16, 16, 16), halves(8, 16, 16)};
  const auto chosen = [&](uint32_t least, uint32_t most,
                          VkShaderStageFlags stages) -> std::vector<uint32_t> {
    const auto shape = vulkan::ChooseMatrixShape(offered, {.minSubgroupSize = least,
                                                           .maxSubgroupSize = most,
                                                           .maxComputeWorkgroupSubgroups = 32,
                                                           .requiredSubgroupSizeStages = stages});
    if (!shape) return {};
    return {shape->rows, shape->columns, shape->depth, shape->subgroup_to_require};
  };
  EXPECT_THAT(chosen(32, 32, 0), ElementsAre(16, 16, 16, 0));
  EXPECT_THAT(chosen(32, 64, VK_SHADER_STAGE_COMPUTE_BIT), ElementsAre(16, 16, 16, 32));
  EXPECT_THAT(chosen(8, 16, VK_SHADER_STAGE_COMPUTE_BIT), ElementsAre(8, 16, 16, 16));
  EXPECT_THAT(chosen(32, 64, 0), ElementsAre());
  EXPECT_THAT(chosen(64, 64, 0), ElementsAre());
}

TEST(DriversTest, ListsOpenClDriversAsTheLoadersDo) {
  const TemporaryFolder root;
  root.Write("vendors/a.icd", "liba.so\n");
  root.Write("vendors/b.icd", " libb.so");
  root.Write("vendors/notes.txt", "libnotes.so\n");
  const ScopedVariable named("OCL_ICD_FILENAMES", "libx.so");
  const ScopedVariable folder("OPENCL_VENDOR_PATH", root.Path("vendors"));
  const auto listed = [](const std::string& vendors) {
    const ScopedVariable chosen("OCL_ICD_VENDORS", vendors);
    return opencl::ListedDrivers("");
  };
  for (const std::string& vendors : {std::string(), root.Path("vendors")}) {
    EXPECT_THAT(listed(vendors), UnorderedElementsAre("libx.so", "liba.so", "libb.so"));
  }
  EXPECT_THAT(listed("b.icd"), ElementsAre("libx.so", "libb.so"));
  EXPECT_THAT(listed("liby.so"), ElementsAre("libx.so", "liby.so"));
}

}  // namespace
}  // namespace pliant::ral
