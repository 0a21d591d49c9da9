// The CPU's library calls, as kernels.
#ifndef PLIANT_RAL_CPU_LIBRARY_H_
#define PLIANT_RAL_CPU_LIBRARY_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ral/device.h"
#include "ral/kernel_abi.h"

namespace pliant::ral::cpu {

// Fails unless the fields of `call` fit each other and the launch.
absl::StatusOr<PliantKernel> FindLibraryKernel(const LibraryCall& call, const Launch& launch);

// Such a kernel is given its call in place of the scalars.
inline const int64_t* AsScalars(const LibraryCall& call) {
  return reinterpret_cast<const int64_t*>(&call);
}
template <typename Call>
Call FromScalars(const int64_t* scalars) {
  return std::get<Call>(*reinterpret_cast<const LibraryCall*>(scalars));
}

// If `call` is valid and its result is its input, calls `visit` with each range of the input that
// is in use and that the call would change.
void ForEachOverwrite(const LibraryCall& call, const Launch& launch,
                      absl::FunctionRef<void(std::byte* address, int64_t bytes)> visit);

// The ArgSort kernel for lines of `length` keys of this type. Null if the type is unknown.
PliantKernel FindSort(int64_t onnx_type, int64_t length);

}  // namespace pliant::ral::cpu

#endif  // PLIANT_RAL_CPU_LIBRARY_H_
