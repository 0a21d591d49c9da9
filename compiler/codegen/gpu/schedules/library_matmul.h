// A matmul as a call of the back end's library, which on CUDA is cuBLASLt.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_

#include <cstdint>
#include <optional>

#include "compiler/codegen/gpu/block.h"
#include "fusion/epilogue.h"
#include "mlir/Pass/Pass.h"

namespace pliant::codegen::gpu {

// `choose-rounding`: notes on each f32 matmul what the library may round its operands to. That is
// bf16 if the matmul allows it, or a 16-bit type if that loses nothing of either operand, as in an
// f16 model. Run it before fusion, which hides where operands come from.
std::unique_ptr<mlir::Pass> CreateChooseRoundingPass(bool allow_tf32);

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
  // Where the library can take the call.
  shape::Expr guard;
};

// Absent unless both operands are strided f32 matrices in memory.
std::optional<LibraryMatmul> FindLibraryMatmul(const fusion::Section& section,
                                               ir::Indexing& indexing);

// The call, and a launch for whatever of the epilogue is more than a bias.
void AddLibraryMatmul(VersionBuilder& version, const LibraryMatmul& matmul);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_
