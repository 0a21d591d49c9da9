// A block of rows times a band of the right operand that lies in panels, in register tiles.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_PRODUCT_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_PRODUCT_H_

#include <optional>

#include "compiler/codegen/cpu/matmul/band_panels.h"
#include "compiler/codegen/cpu/matmul/bands.h"
#include "compiler/codegen/cpu/matmul/left_rows.h"
#include "compiler/codegen/cpu/matmul/register_tile.h"

namespace pliant::codegen::cpu {

class PanelProduct {
 public:
  // Reserves scratch. `prefetches` is as in TileForm, for a packed weight. `left_rows`, if not
  // null, is the address of a LeftRow for each row of each matrix.
  PanelProduct(Body& body, Bands& bands, int prefetches, mlir::Value left_rows = {});

  const BandPanels& panels() const { return panels_; }

  // Finds these tiles' rows of the left operand, or copies them. It must precede Multiply.
  void LocateRows(const Share& tiles);
  // Multiplies some of the current block's tiles by a band, and runs the epilogue on them.
  void Multiply(mlir::Value band, mlir::Value address, const Share& tiles);

 private:
  // A block of K: part of a run of the left operand, as in fusion::LhsAccess.
  struct DepthBlock {
    mlir::Value run, step, first, depth;
  };

  // In `sum_runs_`, for one tile.
  shape::Expr SumRunBytes() const {
    return shape::FloorDiv(left_row_.depth, form_.Granule()) + b_.lanes();
  }
  bool HasOneDepthBlock() const { return (runs_ * blocks_per_run_).Is(1); }
  DepthBlock DepthBlockAt(mlir::Value number);
  mlir::Value TurningPoint(mlir::Value blocks);
  mlir::Value DepthBlockCount();
  TileForm Form() const;
  shape::Expr LhsOffset(shape::Expr row, shape::Expr run, shape::Expr step) const;
  void PointAtLhs(const DepthBlock& block, TileArguments& tile);
  void PointAtRows(mlir::Value position, TileArguments& tile);
  void MeasureSumRuns(const Share& tiles);

  void DecodeAndMultiply(const TileArguments& tile, const Share& tiles, mlir::Value is_last);
  void MultiplyDepthBlock(TileArguments tile, const Share& tiles, mlir::Value is_last,
                          mlir::Value is_decoded, const Panels& decoded);

  Body& body_;
  Builder& b_;
  Bands& bands_;
  const RowBlocks& rows_;
  const ProductForm& form_;
  const int prefetches_;
  const bool in_place_;
  const LeftRow left_row_;
  const int64_t block_depth_;
  // K is so many runs, each of so many blocks.
  const shape::Expr run_length_, runs_, blocks_per_run_;
  const shape::Expr run_, step_;  // Variables; `step_` counts within a run.
  const BandPanels panels_;
  // In bytes. For a copy in scratch, as if that held the rows before the block too.
  shape::Expr lhs_offset_;
  std::optional<LeftRowWriter> writer_;
  mlir::Value lhs_base_, row_offsets_, sums_, decoded_;
  // The tiles' runs of 16-bit sums, as in left_runs.h. They have nothing to do with `runs_`.
  mlir::Value sum_runs_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_PANEL_PRODUCT_H_
