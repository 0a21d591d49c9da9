// Dividing a matmul's rows into blocks, and a block into register tiles.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_BLOCKS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_BLOCKS_H_

#include <set>

#include "compiler/codegen/cpu/matmul/instructions.h"
#include "compiler/codegen/version_builder.h"

namespace pliant::codegen::cpu {

struct Share {
  mlir::Value first;
  mlir::Value count;
};

// The rows of a stack of matrices, spread evenly over blocks so that none is padding.
class RowBlocks {
 public:
  // `extents` is {matrices, rows of each}.
  RowBlocks(Body& body, const shape::Dims& extents, int64_t most_rows);

  shape::Expr count() const { return extents[0] * per_matrix_; }
  shape::Expr most_rows() const { return shape::Min(extents[1], most_rows_); }
  // The numbers of rows that a block can come to have.
  shape::Range Sizes() const;

  // Binds `matrix`, and sets the rest of the members below, in the current scope.
  void Enter(mlir::Value block);

  const shape::Dims extents;
  const shape::Expr matrix;  // Variables
  const shape::Expr row;
  mlir::Value first_row;
  mlir::Value row_count;

 private:
  Body& body_;
  const int64_t most_rows_;
  const shape::Expr per_matrix_;
};

// The register tiles of the current block. Rows are counted from its first.
class RowTiles {
 public:
  RowTiles(Body& body, const RowBlocks& rows, const ProductForm& form);

  // In any block.
  shape::Expr most() const { return shape::CeilDiv(rows_.most_rows(), height); }
  // The numbers of rows that a tile of vector registers can come to have.
  std::set<int64_t> Heights() const;

  mlir::Value Count() const;
  // The rows that a tile answers for. Vector registers share them out evenly, and matrix registers
  // are filled in turn.
  Share Own(mlir::Value tile) const;
  // The rows that it multiplies. A matrix register that its own do not fill takes earlier ones too.
  Share Computed(const Share& own) const;

  const int64_t height;  // At most

 private:
  Builder& b_;
  const RowBlocks& rows_;
  const bool in_matrices_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ROWS_ROW_BLOCKS_H_
