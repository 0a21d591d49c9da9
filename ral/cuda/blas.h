// Finds cuBLASLt, and starts it.
#ifndef PLIANT_RAL_CUDA_BLAS_H_
#define PLIANT_RAL_CUDA_BLAS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/cuda/context.h"

namespace pliant::ral::cuda {

// The library, started on one device. Thread-safe.
//
// All the models on a device share one, and it is never stopped. cublasLtDestroy waits for the
// whole device, which would ruin any graph that another library is capturing.
struct Blas : BlasApi {
  // Takes the newest version that suits the driver and starts. For each, it looks where the system
  // does, and then in `folders`. The error says why none would do.
  static absl::StatusOr<const Blas*> Open(const Context& context,
                                          absl::Span<const std::string> folders);

  Handle handle = nullptr;
};

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_BLAS_H_
