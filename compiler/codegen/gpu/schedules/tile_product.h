// One block's tile of a matmul: the operands pass through shared memory, and the sums stay in
// registers.
#ifndef PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_TILE_PRODUCT_H_
#define PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_TILE_PRODUCT_H_

#include "compiler/codegen/gpu/block.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::gpu {

// A block's 256 threads form a square. Each has a vector of adjacent columns in a few adjacent
// rows.
inline constexpr int64_t kThreadsAcross = 16;
inline constexpr int64_t kColumnsForThread = 4;
inline constexpr int64_t kTileColumns = kThreadsAcross * kColumnsForThread;
// Steps along K that are in shared memory at once.
inline constexpr int64_t kTileDepth = 16;

// Shared memory that holds a part of an operand, as [step along K][row or column].
struct Panel {
  Panel(Block& block, int64_t steps, int64_t size, ir::DType type);

  mlir::Value At(Builder& b, Number step, Number position) const;

  int64_t width;
  // Keeps vectors aligned, and spreads a column over the banks.
  int64_t stride;
  ir::DType dtype;
  mlir::Value base;
};

// The `matrix`-th matrix of a matmul, from `first_row` on. The sums are a vector for each of this
// thread's rows.
class TileProduct {
 public:
  // `rows` is a multiple of kThreadsAcross. `right` is kTileDepth by kTileColumns.
  TileProduct(Block& block, ir::MatmulOp matmul, shape::Expr matrix, mlir::Value first_row,
              int64_t rows, const Panel& right);

  int64_t rows_for_thread() const { return rows_ / kThreadsAcross; }
  // Within the tile, this thread's first row and first column.
  mlir::Value own_row() const { return own_row_; }
  mlir::Value own_column() const { return own_column_; }

  Values Zeros();
  // The whole sums of the columns from `first_column`. `left` is kTileDepth by `rows`.
  Values Multiply(const Panel& left, mlir::Value first_column);
  // Adds kTileDepth steps of K, from `first_step`. The left operand's are in `left` already, from
  // its step number `left_step`. It has a barrier before it reads them, and one after.
  Values AddSteps(mlir::ValueRange sums, const Panel& left, Number left_step,
                  mlir::Value first_step, mlir::Value first_column);

  // Calls `action` for each of this thread's sums, with its row and column in the tile, and whether
  // the matmul has that element. If so, the emitter knows it as the element at index().
  using Action = llvm::function_ref<void(mlir::Value row, mlir::Value column, mlir::Value exists)>;
  void ForEachSum(mlir::ValueRange sums, mlir::Value first_column, Action action);
  const ir::Index& index() const { return index_; }
  // Stores what the epilogue makes of the sums.
  void Finish(mlir::ValueRange sums, mlir::Value first_column, const fusion::Section& section);

 private:
  // Past the operand's ends, it fills in zeros.
  void Fill(const Panel& panel, bool is_left, mlir::Value first, mlir::Value first_step);

  Block& block_;
  ir::MatmulOp matmul_;
  mlir::Value first_row_;
  int64_t rows_;
  const Panel& right_;
  shape::Expr depth_;
  shape::Expr step_;  // A variable along K
  ir::Index index_;   // Ends with variables for the row and the column.
  mlir::Value own_row_;
  mlir::Value own_column_;
};

}  // namespace pliant::codegen::gpu

#endif  // PLIANT_COMPILER_CODEGEN_GPU_SCHEDULES_TILE_PRODUCT_H_
