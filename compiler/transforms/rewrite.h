// Local rewrites: how a rule is written and applied, and the builders that rules share.
#ifndef PLIANT_COMPILER_TRANSFORMS_REWRITE_H_
#define PLIANT_COMPILER_TRANSFORMS_REWRITE_H_

#include <optional>

#include "ir/ops.h"
#include "mlir/IR/PatternMatch.h"
#include "shape_analysis/constraint_graph.h"

namespace pliant::transforms {

using ir::DType;
using ir::MapKind;
using mlir::Operation;
using mlir::Value;
using shape::Expr;

// Returns what replaces the result of a primitive, or null if it built and changed nothing.
using Rule = llvm::function_ref<Value(Operation*, mlir::PatternRewriter&)>;

// Applies `rule` until it matches nowhere, and removes the primitives that are left unused.
void ApplyRule(ir::ModelOp model, Rule rule);

// A copy of `op` that has `input` as its first operand, and gives that dtype.
Value CloneOn(mlir::OpBuilder& builder, Operation* op, Value input);

// Whether the left operand is a view of sliding windows, as a convolution's is.
bool ReadsWindows(ir::MatmulOp matmul);

// The `count` positions from `start` along `axis`.
Value SliceAxis(mlir::OpBuilder& builder, mlir::Location location, Value value, int64_t axis,
                Expr start, Expr count);

// `a` over `b`, if it provably leaves no remainder.
std::optional<Expr> ExactQuotient(Expr a, Expr b, const shape::ConstraintGraph& facts);

// A tensor of `dims` that is filled with the one element of `element`.
Value BuildSplat(mlir::OpBuilder& builder, mlir::Location location, ir::DataAttr element,
                 llvm::ArrayRef<Expr> dims);

// A dequantize for `Cast(q) - zero point` or for that times a scale, where `q` is a matrix of
// narrow weights. Folding would widen them.
Value AsDequantize(ir::MapOp map, mlir::OpBuilder& builder);

// The rules of simplify-algebra that need more than an op's own Fold, a file for each.
Value SimplifyMap(ir::MapOp map, const shape::ConstraintGraph& facts,
                  mlir::PatternRewriter& rewriter);
Value SinkScales(ir::MatmulOp matmul, mlir::PatternRewriter& rewriter);
// One that writes every element in order, as PyTorch exports `x[..., :n] = y`, is its updates.
Value SimplifyScatter(ir::ScatterOp scatter, const shape::ConstraintGraph& facts);

}  // namespace pliant::transforms

#endif  // PLIANT_COMPILER_TRANSFORMS_REWRITE_H_
