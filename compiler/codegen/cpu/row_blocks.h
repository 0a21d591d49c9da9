// Dividing a matmul's rows into blocks, and a block into register tiles.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ROW_BLOCKS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ROW_BLOCKS_H_

#include <set>

#include "compiler/codegen/cpu/version_builder.h"

namespace pliant::codegen::cpu {

struct Share {
  mlir::Value first;
  mlir::Value count;
};

// The `part`-th of `parts` shares of `total` that differ by at most one.
Share EvenShare(Builder& b, mlir::Value total, mlir::Value parts, mlir::Value part);

// The rows of a stack of matrices, spread evenly over blocks so that none is padding.
class RowBlocks {
 public:
  // `extents` is {matrices, rows of each}.
  RowBlocks(Body& body, const shape::Dims& extents, int64_t most_rows);

  shape::Expr count() const { return extents[0] * per_matrix_; }
  shape::Expr most_rows() const { return shape::Min(extents[1], most_rows_); }
  // The numbers of rows that a register tile can come to have.
  std::set<int64_t> TileHeights() const;

  // Binds `matrix`, and sets the rest of the members below, in the current scope.
  void Enter(mlir::Value block);

  const shape::Dims extents;
  const shape::Expr matrix;  // Variables
  const shape::Expr row;
  mlir::Value first_row;
  mlir::Value row_count;
  mlir::Value tile_count;

 private:
  Body& body_;
  const int64_t most_rows_;
  const shape::Expr per_matrix_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ROW_BLOCKS_H_
