// The proof that a stitched kernel can be computed a few rows at a time.
#ifndef PLIANT_FUSION_ROW_TILING_H_
#define PLIANT_FUSION_ROW_TILING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "fusion/epilogue.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::fusion {

// One value (a stage, a reduction or a result), or a matmul with the values that it finishes.
struct Step : Section {
  // The values of earlier steps that it reads.
  llvm::SmallSetVector<mlir::Value, 4> reads;
};

// Every value is a stack of rows, and row r of one needs only row r of the others. Values may
// split their rows over different dims, as [b, s, h] and [b*s, h] do.
struct RowTiling {
  // {rows}; or, with matmuls, {matrices, rows of each}.
  shape::Dims rows;
  // In an order in which they can run.
  std::vector<Step> steps;
  // How many leading dims of each value count rows. A result that only a matmul's epilogue
  // touches is written through any layout, and has no entry.
  llvm::DenseMap<mlir::Value, int64_t> row_rank;

  bool has_matmul() const { return rows.size() == 2; }
  llvm::ArrayRef<shape::Expr> ColumnDims(mlir::Value value) const {
    return ir::DimsOf(value).drop_front(row_rank.at(value));
  }
};

// Takes the rows of the dominant op, a matmul or else a reduction, to all of a `stitch` fusion.
absl::StatusOr<RowTiling> FindRowTiling(ir::FusionOp fusion, ir::Indexing& indexing);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_ROW_TILING_H_
