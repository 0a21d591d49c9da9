// The objects that CMake builds from the C files beside this one.
#ifndef PLIANT_TESTS_RAL_TEST_KERNELS_H_
#define PLIANT_TESTS_RAL_TEST_KERNELS_H_

#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "tests/ral/object_folder.h"

namespace pliant {

// Positions in TestKernelNames(). test_kernels.c says what each does.
enum TestKernel { kAffine, kGather, kRelay, kScratchAddress, kImports };

inline std::vector<std::string> TestKernelNames() {
  return {"affine", "gather", "relay", "scratch_address", "imports"};
}

inline std::string ReadTestObject(const std::string& stem = "test_kernels") {
  std::ifstream file(PLIANT_TEST_OBJECTS "/" + stem + ".o", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace pliant

#endif  // PLIANT_TESTS_RAL_TEST_KERNELS_H_
