// Takes GoogleTest's flags, and --qemu, which runs the kernel tests of armv8-a under qemu-user.
#include <iostream>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/aarch64/emulated_device.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  if (argc == 1) return RUN_ALL_TESTS();
  if (argc > 2 || std::string(argv[1]) != "--qemu") {
    std::cerr << "usage: codegen_test [--qemu] [--gtest_FLAG]...\n";
    return 2;
  }
  pliant::aarch64::UseEmulatedDevice();
  if (GTEST_FLAG_GET(filter) == "*") GTEST_FLAG_SET(filter, "*/armv8_a");
  const int status = RUN_ALL_TESTS();
  if (status != 0 || ::testing::UnitTest::GetInstance()->successful_test_count() > 0) return status;
  std::cerr << "error: no test ran\n";
  return 1;
}
