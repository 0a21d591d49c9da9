// Keeps the LLVM inside an OpenCL driver apart from one that the program has.
//
// A driver's libraries prefer the program's symbols to their own, so with two versions of LLVM they
// call into the wrong one and crash. Pliant's shared libraries export none, but a program may.
//
// The cure is to open each driver with RTLD_DEEPBIND before the loader does. The loader has no call
// that names the drivers without opening them, and does not pass that flag on, so this file has to
// find them by the loader's rules.
#ifndef PLIANT_RAL_OPENCL_LLVM_ISOLATION_H_
#define PLIANT_RAL_OPENCL_LLVM_ISOLATION_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace pliant::ral::opencl {

// The drivers that the loader may open, by the rules of both Khronos's loader and ocl-icd. `loader`
// is its path, since one that is installed outside /usr lists drivers under its own prefix.
std::vector<std::string> ListedDrivers(const std::string& loader);

// If the program exports LLVM, opens those drivers so that they prefer their own symbols. Call it
// before the loader's first call, which then finds them open. `in_loader` is any address in it.
//
// Fails if the program also replaces malloc, as sanitizers do: the drivers would bypass that too.
absl::Status IsolateDrivers(const void* in_loader);

}  // namespace pliant::ral::opencl

#endif  // PLIANT_RAL_OPENCL_LLVM_ISOLATION_H_
