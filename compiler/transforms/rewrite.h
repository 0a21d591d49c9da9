// Local rewrites: how a rule is written and applied, and the builders that rules share.
#ifndef PLIANT_COMPILER_TRANSFORMS_REWRITE_H_
#define PLIANT_COMPILER_TRANSFORMS_REWRITE_H_

#include <optional>

#include "ir/ops.h"
#include "mlir/IR/PatternMatch.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::transforms {

// Returns what replaces the result of a primitive, or null if it built and changed nothing.
using Rule = llvm::function_ref<mlir::Value(mlir::Operation*, mlir::PatternRewriter&)>;

// Applies `rule` until it matches nowhere, and removes the primitives that are left unused.
void ApplyRule(ir::ModelOp model, Rule rule);

// These build nothing if `value` already has `dims`.
mlir::Value ReshapeTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                      llvm::ArrayRef<shape::Expr> dims);
mlir::Value BroadcastTo(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                        llvm::ArrayRef<shape::Expr> dims);

// A copy of `op` that has `input` as its first operand, and gives that dtype.
mlir::Value CloneOn(mlir::OpBuilder& builder, mlir::Operation* op, mlir::Value input);

// Whether the left operand is a view of sliding windows, as a convolution's is.
bool ReadsWindows(ir::MatmulOp matmul);

// The `count` positions from `start` along `axis`.
mlir::Value SliceAxis(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                      int64_t axis, shape::Expr start, shape::Expr count);
// Whether `slice` leaves `axis` as it is.
bool KeepsAxis(ir::SliceOp slice, int64_t axis);

// `a` over `b`, if it provably leaves no remainder.
std::optional<shape::Expr> ExactQuotient(shape::Expr a, shape::Expr b,
                                         const shape::ConstraintGraph& facts);

// A tensor of `dims` that is filled with the one element of `element`.
mlir::Value BuildSplat(mlir::OpBuilder& builder, mlir::Location location, ir::DataAttr element,
                       llvm::ArrayRef<shape::Expr> dims);

// A dequantize for `Cast(q) - zero point` or for that times a scale, where `q` is a matrix of
// narrow weights. Folding would widen them.
mlir::Value AsDequantize(ir::MapOp map, mlir::OpBuilder& builder);

// The rules of simplify-algebra, a file for each.
mlir::Value SimplifyView(mlir::Operation* op, mlir::PatternRewriter& rewriter);
mlir::Value SimplifyMap(ir::MapOp map, const shape::ConstraintGraph& facts,
                        mlir::PatternRewriter& rewriter);
mlir::Value SinkScales(
    ir::MatmulOp matmul,
    mlir::PatternRewriter& rewriter);  // One that writes every element in order, as PyTorch exports
                                       // `x[..., :n] = y`, is its updates.
mlir::Value SimplifyScatter(ir::ScatterOp scatter, const shape::ConstraintGraph& facts);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_REWRITE_H_
