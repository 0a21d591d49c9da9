// Takes GoogleTest's flags, and one that runs only the kernel tests of a target that needs more
// than this CPU: --qemu for armv8-a under qemu-user, --scratchpad for that simulator, or one for
// the GPU driver that it finds.
#include <iostream>
#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/aarch64/emulated_device.h"
#include "tests/ral/other_devices.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  struct Choice {
    const char* filter;
    void (*prepare)() = [] {};
  };
  const std::map<std::string, Choice> choices = {
      {"", {"-*/cuda:*/opencl:*/vulkan:*/scratchpad*"}},
      {"--scratchpad", {"*/scratchpad*"}},
      {"--qemu", {"*/armv8_a*", pliant::aarch64::UseEmulatedDevice}},
      {"--cuda", {"*/cuda"}},
      {"--opencl", {"*/opencl"}},
      {"--opencl_1", {"*/opencl", pliant::ral::PretendOpenClHasSubGroupsOf<1>}},
      {"--opencl_8", {"*/opencl", pliant::ral::PretendOpenClHasSubGroupsOf<8>}},
      {"--vulkan", {"*/vulkan"}},
      {"--vulkan_plain", {"*/vulkan", pliant::ral::PretendVulkanIsPlain}},
      {"--vulkan_f16", {"*/vulkan", pliant::ral::PretendVulkanKeepsHalves}}};
  const std::string flag = argc > 1 ? argv[1] : "";
  if (argc > 2 || !choices.contains(flag)) {
    std::cerr << "usage: codegen_test [--gtest_FLAG]... with at most one of";
    for (const auto& [name, choice] : choices) std::cerr << name << ' ';
    std::cerr << '\n';
    return 2;
  }
  choices.at(flag).prepare();
  if (GTEST_FLAG_GET(filter) == "*") GTEST_FLAG_SET(filter, choices.at(flag).filter);
  const int status = RUN_ALL_TESTS();
  if (flag.empty() || status != 0) return status;
  if (::testing::UnitTest::GetInstance()->successful_test_count() > 0) return 0;
  std::cerr << "error: no test ran\n";
  return 1;
}
