// What the conformance suite does not reach in the Vulkan back end.
#include <csignal>
#include <cstdlib>

#include "ral/vulkan/memory.h"
#include "tests/ral/back_ends.h"

namespace pliant::ral {
namespace {

using VulkanTest = BackEndTest;

// The loader passes over a layer that it cannot open, and then no test would report anything.
TEST_P(VulkanTest, TheValidationLayersEndAProgramThatBreaksARule) {
  if (secure_getenv("VK_INSTANCE_LAYERS") == nullptr) GTEST_SKIP() << "it needs scripts/vulkan-env";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto make_empty_buffer = [] {
    const vulkan::Driver& driver = *vulkan::Driver::Open().value();
    const auto context = vulkan::Context::Open(driver, vulkan::DescribeDevices(driver).value()[0]);
    vulkan::Memory(**context).Reserve(0, vulkan::Side::kDevice).IgnoreError();
  };
  EXPECT_EXIT(make_empty_buffer(), ::testing::KilledBySignal(SIGTRAP), "");
}

TEST_P(VulkanTest, CopiesMoreThanItCanStageAtOnce) {
  const Ints values = Iota(1'300'001);
  EXPECT_EQ(session_->Download(session_->Upload(values), values.size()), values);
}

TEST_P(VulkanTest, RunsMoreWorkThanItKeepsInFlight) {
  constexpr int kTurns = 1000;
  void* const buffers[] = {session_->Upload(Iota(2)), session_->Upload(Ints(2))};
  for (int turn = 0; turn < kTurns; ++turn)
    session_->Run(kAffine, {{buffers[turn % 2], buffers[1 - turn % 2]}, {1, 1}, 2});
  EXPECT_EQ(session_->Download(buffers[0], 2), Iota(2, kTurns));
}

TEST_P(VulkanTest, RefusesAnAddressThatItDoesNotKnow) {
  int64_t on_host = 0;
  EXPECT_THAT(stream().Copy(CopyKind::kDeviceToDevice, session_->Allocate(8), &on_host, 8),
              FailsWith(absl::StatusCode::kInvalidArgument, "not the device's"));
  session_->ExpectUsable();
}

TEST(ShaderAbiTest, SplitsOnlyWholeModules) {
  const std::string object = kVulkan.object();
  EXPECT_EQ(vulkan::SplitShaders(object).size(), GpuTestKernelNames().size());
  for (const size_t bytes : {8, 24})
    EXPECT_TRUE(vulkan::SplitShaders(object.substr(0, bytes)).empty());
  EXPECT_TRUE(vulkan::SplitShaders(object.substr(4)).empty());
}

INSTANTIATE_TEST_SUITE_P(Vulkan, VulkanTest, ::testing::Values(kVulkan), NameOfBackEnd);

}  // namespace
}  // namespace pliant::ral
