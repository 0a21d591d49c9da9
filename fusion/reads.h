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
  // Coordinates that are computed with: an iota's, and those that a pad or a concat tests.
  std::vector<shape::Expr> coordinates;
};

// What it takes to use `element`: just itself, if it is one of the values that Reads lists.
Reads ReadsToUse(const ir::Element& element, ir::Indexing& indexing);

// What it takes to compute `element`, which looks into a stage or a reduction too.
Reads ReadsToCompute(const ir::Element& element, ir::Indexing& indexing);

// Whether a matmul's left operand, seen through its views, has one stride between rows and one
// between columns.
bool IsStrided(mlir::Value lhs, ir::Indexing& indexing);

}  // namespace pliant::fusion

#endif  // PLIANT_FUSION_READS_H_
