// The library call Matmul, through cuBLASLt.
#ifndef PLIANT_RAL_CUDA_MATMUL_H_
#define PLIANT_RAL_CUDA_MATMUL_H_

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "ral/cuda/blas.h"
#include "ral/device.h"

namespace pliant::ral::cuda {

// The matmuls of one stream: its workspace, and the algorithms chosen for recent shapes.
class Matmuls {
 public:
  // What NVIDIA recommends for Hopper and later.
  static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

  Matmuls(const Blas& blas, std::unique_ptr<Buffer> workspace);
  ~Matmuls();

  // `stream` submits to `native`. The context must be current.
  absl::Status Submit(const Matmul& call, const Launch& launch, Stream& stream, Handle native);

 private:
  struct Plans;

  const Blas& blas_;
  std::unique_ptr<Buffer> workspace_;
  std::unique_ptr<Plans> plans_;
};

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_MATMUL_H_
