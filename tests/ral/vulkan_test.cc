// What the conformance suite does not reach in the Vulkan back end.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "ral/vulkan/memory.h"
#include "tests/ral/back_ends.h"
#include "tests/ral/other_devices.h"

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

TEST_P(VulkanTest, SmallBuffersShareAllocationsUpToTheDevicesLimit) {
  const vulkan::Driver& driver = *vulkan::Driver::Open().value();
  vulkan::Description description = vulkan::DescribeDevices(driver).value()[0];
  description.limits.maxMemoryAllocationCount = 2;
  const auto context = vulkan::Context::Open(driver, description).value();
  vulkan::Memory memory(*context);
  std::vector<std::unique_ptr<Buffer>> buffers(128);
  for (size_t i = 0; i < buffers.size(); ++i) {
    buffers[i] = memory.Allocate(100, vulkan::Side::kHost).value();
    std::memset(buffers[i]->address(), static_cast<int>(i), 100);
  }
  for (size_t i = 0; i < buffers.size(); ++i)
    EXPECT_EQ(std::ranges::count(std::span(buffers[i]->address(), 100), std::byte(i)), 100);
  EXPECT_THAT(memory.Allocate(100, vulkan::Side::kHost).status(),
              FailsWith(absl::StatusCode::kResourceExhausted, "allows only 2 allocations"));
  buffers.pop_back();
  EXPECT_TRUE(memory.Allocate(100, vulkan::Side::kHost).ok());
  buffers.clear();
  EXPECT_TRUE(memory.Allocate(2 << 20, vulkan::Side::kHost).ok());
}

TEST_P(VulkanTest, RefusesAnAddressThatItDoesNotKnow) {
  int64_t on_host = 0;
  EXPECT_THAT(stream().Copy(CopyKind::kDeviceToDevice, session_->Allocate(8), &on_host, 8),
              FailsWith(absl::StatusCode::kInvalidArgument, "not the device's"));
  session_->ExpectUsable();
}

// The validation layers cannot follow an address, so they would miss a barrier that is left out.
TEST_P(VulkanTest, HasBarriersOnlyBetweenLaunchesThatDependOnEachOther) {
  static int barriers = 0;
  Amend(vulkan::Driver::Open().value()->vkCmdPipelineBarrier,
        [](auto... /*arguments*/) { ++barriers; });
  auto* const memory = static_cast<int64_t*>(session_->Upload(Iota(8)));
  const auto barriers_before = [&](int from, int to, bool may_fault = false,
                                   absl::Span<const int64_t> bytes = {16, 16}) {
    barriers = 0;
    session_->Run(kAffine, {.buffers = {memory + from, memory + to},
                            .scalars = {2, 0},
                            .work = 2,
                            .footprint = {bytes, /*inputs=*/1, may_fault}});
    return barriers;
  };
  EXPECT_EQ(barriers_before(0, 2), 0);
  EXPECT_EQ(barriers_before(0, 4), 0);  // Both only read.
  EXPECT_EQ(barriers_before(2, 6), 1);  // It reads what was written,
  EXPECT_EQ(barriers_before(4, 2), 1);  // writes what was read,
  EXPECT_EQ(barriers_before(0, 2), 1);  // or writes it again.
  EXPECT_EQ(barriers_before(6, 4, /*may_fault=*/true), 0);
  EXPECT_EQ(barriers_before(0, 2, /*may_fault=*/true), 1);  // Both may write the fault.
  EXPECT_EQ(barriers_before(0, 6, false, /*bytes=*/{}), 1);
  EXPECT_EQ(session_->Download(memory, 8), Ints({0, 1, 0, 2, 0, 8, 0, 2}));
}

TEST_P(VulkanTest, GivesTheDriverWhatItCompiledInAnEarlierLoad) {
  struct MapCache final : CodeCache {
    std::optional<std::string> Find(const Key& key) const override {
      const auto found = images.find(std::string(key.maker).append(key.source));
      return found == images.end() ? std::nullopt : std::optional(found->second);
    }
    void Store(const Key& key, std::string_view image) const override {
      EXPECT_TRUE(images.emplace(std::string(key.maker).append(key.source), image).second);
    }
    mutable std::map<std::string, std::string> images;
  };
  static size_t given = 0;
  Amend(vulkan::Driver::Open().value()->vkCreatePipelineCache,
        [](VkDevice, const VkPipelineCacheCreateInfo* info, auto...) {
          given = info->initialDataSize;
        });
  const auto cache = std::make_shared<MapCache>();
  for (const bool is_first : {true, false}) {
    const auto module =
        device_->Load({vulkan::kArchitecture, {}, kVulkan.object(), kVulkan.functions(), cache})
            .value();
    Session(*device_, *module).ExpectUsable();
    ASSERT_EQ(cache->images.size(), 1);
    EXPECT_EQ(given, is_first ? 0 : cache->images.begin()->second.size());
  }
  EXPECT_GT(given, 0);
}

// lavapipe has none of the modes for denormals.
TEST_P(VulkanTest, AShaderStaysValidWithTheModesOfAnotherDevice) {
  if (secure_getenv("VK_INSTANCE_LAYERS") == nullptr) GTEST_SKIP() << "it needs scripts/vulkan-env";
  const vulkan::Form form = vulkan::SplitShaders(kVulkan.object()).at("affine")[0];
  const std::vector<uint32_t> words = vulkan::WithFloatModes(form, {.preserved = {16, 32}});
  EXPECT_EQ(words.size(), form.words.size() + 2 + 4 + 4);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  FILE* validator = popen("spirv-val --target-env vulkan1.2 -", "w");
  EXPECT_EQ(std::fwrite(words.data(), sizeof words[0], words.size(), validator), words.size());
  EXPECT_EQ(pclose(validator), 0);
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
