// Builds the ops that move a value between its layout and rows.
//
// As rows, a value has an axis for its sequences and positions together, in that order, and then
// one for the plain factors of each of its own axes.
#ifndef PLIANT_COMPILER_PADDING_ROWS_H_
#define PLIANT_COMPILER_PADDING_ROWS_H_

#include "compiler/padding/layout.h"

namespace pliant::padding {

shape::Dims RowDims(const Layout& layout, shape::Expr rows);

// An OpBuilder for the ops that packing adds, which come from no node.
class RowBuilder : public mlir::OpBuilder {
 public:
  explicit RowBuilder(mlir::Operation* before);

  mlir::Location location() const { return location_; }
  shape::Expr Number(int64_t value) const { return ir::ExprsOf(getContext()).Constant(value); }

  mlir::Value Reshape(mlir::Value value, llvm::ArrayRef<shape::Expr> dims);
  mlir::Value Broadcast(mlir::Value value, llvm::ArrayRef<shape::Expr> dims);
  mlir::Value Slice(mlir::Value value, int64_t axis, shape::Expr start, shape::Expr count);
  mlir::Value Map(ir::MapKind kind, mlir::ValueRange operands);
  mlir::Value Reduce(ir::ReduceKind kind, mlir::Value value, int64_t axis);
  // With the type of `like`.
  mlir::Value Splat(int64_t number, mlir::Value like);
  // With the dims of `like`, in i64.
  mlir::Value Splat(shape::Expr number, mlir::Value like);
  // Both are [batch, length]: whether each element of the mask is `number`, and its position.
  mlir::Value MaskIs(const Mask& mask, int64_t number);
  mlir::Value Positions(const Mask& mask);

  // For a layout with at most one position.
  mlir::Value ToRows(mlir::Value value, const Layout& layout, const Extents& extents);
  mlir::Value FromRows(mlir::Value rows, const Layout& layout, const Extents& extents);
  // Repeats each of the elements of `column`, in row-major order, along a row of `dims`.
  mlir::Value AlongRows(mlir::Value column, llvm::ArrayRef<shape::Expr> dims);
  // The rows whose numbers are the elements of `numbers`.
  mlir::Value PickRows(mlir::Value rows, mlir::Value numbers);

  // Whether the mask marks as padding each element of a tensor of `dims`.
  mlir::Value IsPadding(llvm::ArrayRef<shape::Expr> dims, const Layout& layout, const Mask& mask);
  // `value`, with zeros wherever the mask marks padding.
  mlir::Value ZeroPadding(mlir::Value value, const Layout& layout, const Mask& mask);

 private:
  mlir::Location location_;
};

}  // namespace pliant::padding

#endif  // PLIANT_COMPILER_PADDING_ROWS_H_
