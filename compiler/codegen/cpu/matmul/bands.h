// One matmul's result as bands of columns, and the epilogue that finishes a band's sums.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_MATMUL_BANDS_H_
#define PLIANT_COMPILER_CODEGEN_CPU_MATMUL_BANDS_H_

#include "compiler/codegen/cpu/rows/row_blocks.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::cpu {

// The columns in a band, which is a whole number of any target's panels.
inline constexpr int64_t kBandWidth = 64;

// Words along K that are summed by themselves, which limits rounding error, and whose part of a
// band stays cached while all the rows of a block use it. Other sizes from 128 to 512 are as fast,
// but this one rounds most like ONNX Runtime where a sum is ill-conditioned.
inline constexpr int64_t kDepthOfBlock = 256;

class Bands {
 public:
  Bands(Body& body, const fusion::Section& section, const RowBlocks& rows);

  ir::MatmulOp matmul() const { return section_.matmul; }
  shape::Expr count() const { return shape::CeilDiv(columns, kBandWidth); }
  // Roughly the cycles that a band of so many rows takes.
  shape::Expr Cycles(shape::Expr row_count) const;

  // The operands' elements at `rows.row`, `column` and `k`, in the current matrix.
  ir::Element Lhs(shape::Expr k) const;
  ir::Element Rhs(shape::Expr k) const;

  // Sets `first_column` and `end_column`.
  void Enter(mlir::Value band);
  // Starts to fetch what the epilogue reads and writes for these rows, if it lies as the product
  // does.
  void PrefetchEpilogue(const Share& band_rows);
  // Stores what the epilogue makes of some rows of the current band, kBandWidth apart at `sums`.
  void EmitEpilogue(const Share& band_rows, mlir::Value sums);

  const RowBlocks& rows;
  const ProductForm form;
  const RowTiles tiles;
  const shape::Expr depth;
  const shape::Expr columns;
  const shape::Expr column;  // A variable
  mlir::Value first_column;
  mlir::Value end_column;

 private:
  ir::Index IndexOf(shape::Expr row, shape::Expr within_row) const;

  Body& body_;
  const fusion::Section section_;
  const ir::Index batch_;
};

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_MATMUL_BANDS_H_
