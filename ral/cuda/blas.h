// Finds cuBLASLt, and starts it.
#ifndef PLIANT_RAL_CUDA_BLAS_H_
#define PLIANT_RAL_CUDA_BLAS_H_

#include "ral/cuda/context.h"

namespace pliant::ral::cuda {

// The library, started on one device. Thread-safe.
//
// All the models on a device share one, and it is never stopped. cublasLtDestroy waits for the
// whole device, which would ruin any graph that another library is capturing.
struct Blas : BlasApi {
  // Null if no version of it is both there and able to start.
  static const Blas* Open(const Context& context);

  Handle handle = nullptr;
};

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_BLAS_H_
