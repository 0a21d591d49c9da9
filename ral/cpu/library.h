// The library functions, as kernels.
#ifndef PLIANT_RAL_CPU_LIBRARY_H_
#define PLIANT_RAL_CPU_LIBRARY_H_

#include "absl/status/statusor.h"
#include "ral/device.h"
#include "ral/kernel_abi.h"

namespace pliant::ral::cpu {

// Fails if `launch` does not have the arguments that `function` takes.
absl::StatusOr<PliantKernel> FindLibraryKernel(LibraryFunction function, const Launch& launch);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_LIBRARY_H_
