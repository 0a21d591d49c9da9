// One matmul, for a block of rows and a panel of columns at a time, with its epilogue.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_PANEL_PRODUCT_H_
#define PLIANT_COMPILER_CODEGEN_CPU_PANEL_PRODUCT_H_

#include "compiler/codegen/cpu/register_tile.h"
#include "compiler/codegen/cpu/version_builder.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::cpu {

// The rows of a stack of matrices, spread evenly over blocks so that none is padding.
class RowBlocks {
 public:
  // `extents` is {matrices, rows of each}.
  RowBlocks(Body& body, const shape::Dims& extents, int64_t most_rows);

  shape::Expr count() const { return extents[0] * per_matrix_; }
  shape::Expr per_matrix() const { return per_matrix_; }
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

 private:
  Body& body_;
  const int64_t most_rows_;
  const shape::Expr per_matrix_;
};

class PanelProduct {
 public:
  // Reserves scratch for the sums. `prefetches` is as in TileForm, for a packed weight.
  PanelProduct(Body& body, const fusion::Section& section, const RowBlocks& rows, int prefetches);

  shape::Expr panel_count() const { return shape::CeilDiv(columns_, kPanelWidth); }
  // The floats in a panel that Pack writes.
  shape::Expr panel_size() const;
  shape::Expr CyclesPerPanel() const;

  // The address of a packed weight's panel.
  mlir::Value WeightPanel(mlir::Value panel);
  // Computes a panel of the current matrix of the right operand into memory.
  void Pack(mlir::Value panel, mlir::Value destination);
  // A number that is the same for two matrices only if they have the same right operand, as the
  // heads of one group do in grouped-query attention.
  mlir::Value RhsIdentity();
  // Notes where the current block's rows of the left operand are. It must precede Multiply.
  void LocateRows();
  // Multiplies the current block by a panel, and stores what the epilogue makes of it.
  void Multiply(mlir::Value panel, mlir::Value address);

 private:
  bool HasOneDepthBlock() const { return (runs_ * blocks_per_run_).Is(1); }
  ir::Index IndexOf(shape::Expr row, shape::Expr column) const;
  TileForm Form() const;
  shape::Expr LhsOffset(shape::Expr row, shape::Expr run, shape::Expr step) const;
  void MultiplyDepthBlock(TileArguments tile, mlir::Value is_last);
  void EmitEpilogue(mlir::Value first_row, const TileArguments& tile);
  void EnterPanel(mlir::Value panel);

  Body& body_;
  Builder& b_;
  fusion::Section section_;
  const RowBlocks& rows_;
  const int prefetches_;
  const shape::Expr depth_, columns_;
  // K is so many runs of the left operand, as in fusion::LhsAccess, each of so many blocks.
  const shape::Expr run_length_, runs_, blocks_per_run_;
  const shape::Expr run_, step_, column_;  // Variables; `step_` counts within a run.
  const int64_t panel_stride_;
  ir::Index batch_;
  shape::Expr lhs_offset_;
  mlir::Value lhs_base_, row_offsets_, sums_, first_column_, end_column_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_PANEL_PRODUCT_H_
