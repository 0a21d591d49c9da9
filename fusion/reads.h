// What computing one element of a fused value reads.
#ifndef PLIANT_FUSION_READS_H_
#define PLIANT_FUSION_READS_H_

#include <optional>
#include <vector>

#include "ir/indexing.h"

namespace pliant::fusion {

struct Reads {
  // Of the fusion's operands, and of its stages, reductions, scans and matmuls. A coordinate that
  // comes from data, or that runs along a reduced axis, is a new variable.
  std::vector<ir::Element> elements;
  // Coordinates that are computed with: an iota's, those that a pad or a concat tests, and the
  // position that tells pl.nibbles which half to take.
  std::vector<shape::Expr> coordinates;
};

// What it takes to use `element`: just itself, if it is one of the values that Reads lists.
Reads ReadsToUse(const ir::Element& element, ir::Indexing& indexing);

// What it takes to compute `element`, which looks into a stage or a reduction too.
Reads ReadsToCompute(const ir::Element& element, ir::Indexing& indexing);

// How a matmul's left operand lies in memory, seen through its views. An element's offset is one
// term for its row plus one for its column.
struct LhsAccess {
  // The columns come in evenly spaced runs of this many, as the taps in one line of a window do.
  shape::Expr run_length;
  // Whether all the columns are one run, and the rows are evenly spaced too.
  bool is_strided = false;
};

// Absent if the offset does not separate in that way.
std::optional<LhsAccess> FindLhsAccess(mlir::Value lhs, ir::Indexing& indexing);

// Whether `expr` is a term that does not use `variable` plus one that uses no other variable.
bool IsSeparable(shape::Expr expr, shape::Expr variable, llvm::ArrayRef<shape::Expr> others);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_READS_H_
