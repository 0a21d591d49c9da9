// Which way through a value follows memory. The schedules of every target choose by these.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_ACCESS_PATTERNS_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_ACCESS_PATTERNS_H_

#include <cstdint>
#include <optional>

#include "fusion/reads.h"
#include "fusion/row_tiling.h"
#include "ir/indexing.h"

namespace pliant::codegen {

// Elements seen as lines, with the lanes along each line, and lines cut into blocks.
struct Space {
  shape::Dims extents;  // {lines, length}
  ir::Index position;   // A variable for each
  int64_t block_length = 4096;
  // Each position stands for so many neighbouring elements.
  int64_t run = 1;

  shape::Expr length() const { return extents[1]; }
  shape::Expr BlocksPerLine(const shape::ConstraintGraph& facts) const;
  shape::Expr BlockCount(const shape::ConstraintGraph& facts) const;
  shape::Expr LongestBlock() const { return shape::Min(length(), block_length); }
  // `value` has as many elements as the space.
  ir::Element ElementOf(mlir::Value value, const ir::Indexing& indexing, int64_t within = 0) const;
  fusion::Reads ReadsOf(mlir::ValueRange values, ir::Indexing& indexing) const;
};

// The space over `dims` with the longest lines along which all of `reads` is contiguous or
// constant; or, if `strided`, evenly spaced. At worst a line is the last dim that is not 1.
Space ChooseSpace(ir::Indexing& indexing, llvm::ArrayRef<shape::Expr> dims,
                  llvm::function_ref<fusion::Reads(const Space&)> reads, bool strided = false);
// The same for one loop that computes all of `values`.
Space ChooseLoopSpace(ir::Indexing& indexing, mlir::ValueRange values, bool strided = false);

// Where the lines of `plain` are no longer than `longest`, or follow memory only at every second,
// third or so element: a space whose positions are runs of that many.
std::optional<Space> ChooseSpaceOfRuns(ir::Indexing& indexing, mlir::ValueRange values,
                                       const Space& plain, int64_t longest);

bool AreEvenlySpaced(const fusion::Reads& reads, shape::Expr variable,
                     const ir::Indexing& indexing);

// The last that is not 1.
int64_t InnermostAxis(llvm::ArrayRef<shape::Expr> dims);

// Whether computing `element` reads memory contiguously along `variable` and with a stride along
// `instead_of`.
bool ReadsBetterAlong(const ir::Element& element, shape::Expr variable, shape::Expr instead_of,
                      ir::Indexing& indexing);

// The axis, other than the innermost, along which `value` reshaped to `dims` is better computed.
std::optional<int64_t> FindTransposedAxis(mlir::Value value, llvm::ArrayRef<shape::Expr> dims,
                                          ir::Indexing& indexing);

// The reduction that `value` is, if it combines its input's innermost dim; else null.
ir::ReduceOp AsRowReduction(mlir::Value value);

// The most elements that any step has in a row, or combines for one.
shape::Expr LongestRow(const fusion::RowTiling& tiling, const ir::Indexing& indexing);

bool IsReadBy(llvm::ArrayRef<fusion::Step> steps, mlir::Value value);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_ACCESS_PATTERNS_H_
