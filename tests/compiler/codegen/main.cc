// Takes GoogleTest's flags, and one that runs only the kernel tests of a target that needs more
// than this CPU: --qemu for armv8-a under qemu-user, or --cuda, --opencl or --vulkan for the driver
// that it finds.
#include <iostream>
#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/aarch64/emulated_device.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  const std::map<std::string, std::string> filters = {{"", "-*/cuda:*/opencl:*/vulkan"},
                                                      {"--qemu", "*/armv8_a*"},
                                                      {"--cuda", "*/cuda"},
                                                      {"--opencl", "*/opencl"},
                                                      {"--vulkan", "*/vulkan"}};
  const std::string flag = argc > 1 ? argv[1] : "";
  if (argc > 2 || !filters.contains(flag)) {
    std::cerr << "usage: codegen_test [--qemu|--cuda|--opencl|--vulkan] [--gtest_FLAG]...\n";
    return 2;
  }
  if (flag == "--qemu") pliant::aarch64::UseEmulatedDevice();
  if (GTEST_FLAG_GET(filter) == "*") GTEST_FLAG_SET(filter, filters.at(flag));
  const int status = RUN_ALL_TESTS();
  if (flag.empty() || status != 0) return status;
  if (::testing::UnitTest::GetInstance()->successful_test_count() > 0) return 0;
  std::cerr << "error: no test ran\n";
  return 1;
}
