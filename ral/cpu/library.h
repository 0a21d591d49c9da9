// The library functions, as kernels.
#ifndef PLIANT_RAL_CPU_LIBRARY_H_
#define PLIANT_RAL_CPU_LIBRARY_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ral/device.h"
#include "ral/kernel_abi.h"

namespace pliant::ral::cpu {

// Fails if `launch` does not have the arguments that `function` takes.
absl::StatusOr<PliantKernel> FindLibraryKernel(LibraryFunction function, const Launch& launch);

// For a launch whose result is its input: calls `visit` with each range of bytes that is in use,
// and that the launch would change. The arguments must be those that `function` takes.
void ForEachOverwrite(LibraryFunction function, const Launch& launch, int64_t element_bytes,
                      absl::FunctionRef<void(std::byte* address, int64_t bytes)> visit);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_LIBRARY_H_
