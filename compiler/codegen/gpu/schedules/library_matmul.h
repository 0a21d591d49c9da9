// A matmul as a call of the back end's library, which on CUDA is cuBLASLt.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_

#include <cstdint>
#include <optional>

#include "compiler/codegen/gpu/block.h"
#include "compiler/codegen/library_operands.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::gpu {

struct LibraryMatmul {
  // As in proto::MatmulCall.
  struct Matrix {
    Place place;
    shape::Expr leading, batch_stride;
    bool column_major = false;
  };

  fusion::Section section;
  // What the library computes: the matmul, or its sum with a bias, or either of them in 16 bits.
  mlir::Value product;
  Matrix lhs, rhs;
  std::optional<Place> bias;
  shape::Dims sizes;  // batch, m, n and k
  // Where the library can take the call.
  shape::Expr guard;

  // Whether nothing is left of the epilogue.
  bool IsWhole() const;
  // Whether those sizes affect only the number of rows. Further rows then follow the true ones, and
  // nothing reads what the library makes of them.
  bool CanRunAtLimits(const DeferredSizes& deferred) const;
};

// Absent unless both operands are strided matrices in memory, of one float type.
std::optional<LibraryMatmul> FindLibraryMatmul(const fusion::Section& section,
                                               ir::Indexing& indexing);

// The call, and a launch for whatever of the epilogue is more than a bias.
void AddLibraryMatmul(VersionBuilder& version, const LibraryMatmul& matmul);

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_LIBRARY_MATMUL_H_
