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
enum TestKernel {
  kAffine,
  kGather,
  kScratchAddress,
  kReverseRows,
  kCountThreads,
  kRelay,
  kImports
};

inline std::vector<std::string> GpuTestKernelNames() {
  return {"affine", "gather", "scratch_address", "reverse_rows", "count_threads"};
}

inline std::vector<std::string> TestKernelNames() {
  std::vector<std::string> names = GpuTestKernelNames();
  names.insert(names.end(), {"relay", "imports"});
  return names;
}

// `extension` is "o" for the CPU, "ptx", "spv", "shaders" or "sp".
inline std::string ReadTestObject(const std::string& stem = "test_kernels",
                                  const std::string& extension = "o") {
  std::ifstream file(PLIANT_TEST_OBJECTS "/" + stem + "." + extension, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace pliant

#endif  // PLIANT_TESTS_RAL_TEST_KERNELS_H_
