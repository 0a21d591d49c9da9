// Which element of an operand each element of a result reads, as expressions.
#ifndef PLIANT_IR_INDEXING_H_
#define PLIANT_IR_INDEXING_H_

#include <optional>

#include "ir/ops.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::ir {

struct Element {
  mlir::Value value;
  Index index;
};

// Index arithmetic under the facts of one scope, which must outlive it.
//
// Remainders are written as x - d * (x / d), so that flattening an unflattened position cancels.
class Indexing {
 public:
  explicit Indexing(const shape::ConstraintGraph& facts) : facts_(&facts) {}

  const shape::ConstraintGraph& facts() const { return *facts_; }
  shape::Expr Constant(int64_t value) const { return facts_->context().Constant(value); }
  shape::Expr Product(llvm::ArrayRef<shape::Expr> dims) const;

  // A loop variable below `extent` that differs from all others of this object; 0 if `extent` is 1.
  shape::Expr NewVariable(shape::Expr extent) const;
  Index NewIndex(llvm::ArrayRef<shape::Expr> dims) const;

  // The row-major position of `index`.
  shape::Expr Flatten(llvm::ArrayRef<shape::Expr> index, llvm::ArrayRef<shape::Expr> dims) const;
  shape::Expr Flatten(const Element& element) const {
    return Flatten(element.index, DimsOf(element.value));
  }

  // The same row-major position among other dims that cover as many elements.
  Index Reshape(llvm::ArrayRef<shape::Expr> index, llvm::ArrayRef<shape::Expr> from,
                llvm::ArrayRef<shape::Expr> to) const;

  // What the result of a primitive at `index` reads of `operand`. If the primitive Selects, that is
  // out of bounds where another operand is read instead.
  Index OperandIndex(mlir::OpOperand& operand, const Index& index) const;

  // What a gather at `index` reads of its input, given the values of its indices there.
  Index GatheredIndex(GatherOp gather, const Index& index,
                      llvm::ArrayRef<shape::Expr> positions) const;

  // The `position`-th element, in row-major order, of those that `reduce` combines at `index`.
  // `position` is a coordinate for each of `extents`, whose product is the number combined.
  Index ReducedIndex(ReduceOp reduce, const Index& index, llvm::ArrayRef<shape::Expr> position,
                     llvm::ArrayRef<shape::Expr> extents) const;

  // Where a primitive puts its operand's element. Absent unless it is one to one.
  std::optional<Index> ResultIndex(mlir::Operation* op, const Index& index) const;

  // The same element, in the first value that is not a view.
  Element ThroughViews(Element element) const;

 private:
  void AppendUnflattened(shape::Expr flat, llvm::ArrayRef<shape::Expr> dims, Index& index) const;

  const shape::ConstraintGraph* facts_;
  mutable int64_t variables_ = 0;
};

// The dims that `reduce` combines.
shape::Dims ReducedDims(ReduceOp reduce);

}  // namespace pliant::ir

#endif  // PLIANT_IR_INDEXING_H_
