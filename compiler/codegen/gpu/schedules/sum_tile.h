// A block's finished sums, on their way through shared memory to the epilogue.
//
// The epilogue is then emitted once, and reads and writes whole vectors. It also keeps the
// assembler from moving the multiplications into the epilogue's branches, which takes many
// registers.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_SUM_TILE_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_SUM_TILE_H_

#include "compiler/codegen/gpu/block.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::gpu {

// Threads that shared the steps along K each give a part. The caller gives the memory.
struct SumTile {
  int64_t rows, columns, parts;

  int64_t bytes() const { return parts * rows * stride(); }
  int64_t stride() const;  // In bytes, from one row to the next
  mlir::Value At(Builder& b, mlir::Value memory, Number part, mlir::Value row,
                 mlir::Value column) const;
  // `sums` is a vector of two or four neighbours in a row, and `column` is a multiple of that.
  void Put(Builder& b, mlir::Value memory, Number part, mlir::Value row, mlir::Value column,
           mlir::Value sums) const;
  // Once all are put, the block adds up the parts, and stores what the epilogue makes of them.
  // `tile` is the matrix, and the number of the tile along its rows and its columns.
  void Finish(Block& block, mlir::Value memory, const fusion::Section& section,
              const ir::Index& tile) const;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_SUM_TILE_H_
