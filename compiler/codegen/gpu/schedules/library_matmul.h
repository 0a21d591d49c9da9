// A matmul as a call of the back end's library, which on CUDA is cuBLASLt.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/codegen/gpu/version_builder.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::gpu {

// What the library may round the operands to, numbered as proto::MatmulCall::Rounding is.
enum class Precision : int64_t { kF32, kTf32, kF16, kBF16 };

// bf16 if the matmul allows it. Or a 16-bit type if that loses nothing of either operand, as in an
// f16 model; or else `otherwise`.
Precision PrecisionOf(ir::MatmulOp matmul, Precision otherwise);

struct LibraryMatmul {
  // These two are as in proto::MatmulCall.
  struct Place {
    int64_t buffer = 0;
    shape::Expr offset;
  };
  struct Matrix {
    Place place;
    shape::Expr leading, batch_stride;
    bool column_major = false;
  };

  fusion::Section section;
  // The matmul, or its sum with a bias.
  mlir::Value product;
  Matrix lhs, rhs;
  std::optional<Place> bias;
  shape::Dims sizes;  // batch, m, n and k
  Precision precision = Precision::kF32;
  // Where the library can take the call.
  shape::Expr guard;
};

// Absent unless both operands are strided f32 matrices in memory.
std::optional<LibraryMatmul> FindLibraryMatmul(const fusion::Section& section, Precision precision,
                                               ir::Indexing& indexing);

// The call, and a launch for whatever of the epilogue is more than a bias.
void AddLibraryMatmul(VersionBuilder& version, const LibraryMatmul& matmul);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_
