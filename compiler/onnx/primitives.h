// The IR's primitives as functions of tensors, with NumPy's broadcasting.
//
// The caller has validated ranks, axes and dtypes. Sizes are validated here where a comment says
// so, and are otherwise the caller's to require. What would change nothing emits nothing.
#ifndef PLIANT_COMPILER_ONNX_PRIMITIVES_H_
#define PLIANT_COMPILER_ONNX_PRIMITIVES_H_

#include <cstdint>
#include <vector>

#include "compiler/onnx/builder.h"

namespace pliant::onnx {

using Axes = std::vector<int64_t>;

// [begin, end)
Axes AxisRange(int64_t begin, int64_t end);
Expr Product(Builder& builder, llvm::ArrayRef<Expr> dims);

// These have rank 0.
Tensor Scalar(Builder& builder, DType dtype, double value);
Tensor Scalar(Builder& builder, Expr value);

// The i64 list 0, 1, ... below `size`, on `axis` of `rank` axes whose other dims are 1.
Tensor Iota(Builder& builder, Expr size, int64_t axis = 0, int64_t rank = 1);

Tensor Reshape(Tensor x, llvm::ArrayRef<Expr> dims);
// Renames the dims by what has been learnt since `x` was made.
Tensor Refresh(Tensor x);
// Adds dims of 1 at the end.
Tensor AppendAxes(Tensor x, int64_t count);
// Removes dims of 1.
Tensor DropAxes(Tensor x, const Axes& axes);
Tensor Transpose(Tensor x, const Axes& permutation);
Tensor SwapLastAxes(Tensor x);

// Requires that the two broadcast.
Dims BroadcastDims(Builder& builder, llvm::ArrayRef<Expr> a, llvm::ArrayRef<Expr> b);
// `dims` has at least the rank of `x`. Requires that each dim of `x` is its counterpart or 1.
Tensor BroadcastInto(Tensor x, llvm::ArrayRef<Expr> dims);
// The same where that is known already.
Tensor BroadcastTo(Tensor x, llvm::ArrayRef<Expr> dims);

Tensor Slice(Tensor x, int64_t axis, Expr start, Expr size, Expr step = {});
Tensor Pad(Tensor x, Tensor fill, llvm::ArrayRef<Expr> low, llvm::ArrayRef<Expr> dims);
// Requires that the other dims are equal.
Tensor Concat(const Tensors& parts, int64_t axis);
// The halves of the u8 `bytes`, the low one first, as i4 or u4.
Tensor Nibbles(Tensor bytes, DType dtype, llvm::ArrayRef<Expr> dims);
// What an op makes of a negative index. Only some of ONNX's count it from the end.
enum class Negative { kFromEnd, kRefused };
// A pl.gather whose indices are broadcast to `dims`.
Tensor Gather(Tensor x, const Tensors& indices, const Axes& sources, llvm::ArrayRef<Expr> dims,
              Negative negative = Negative::kFromEnd);
// Replaces `axis` by the dims of `indices`, as ONNX's Gather does.
Tensor Take(Tensor x, Tensor indices, int64_t axis, Negative negative = Negative::kFromEnd);

// A step within an op. Where it meets f16 or bf16 it is `relaxed`, and so need not round.
Tensor Cast(Tensor x, DType dtype);
// A cast that the model asks for.
Tensor ExplicitCast(Tensor x, DType dtype);
// Casts f16 and bf16 to f32.
Tensor Widen(Tensor x);
// Requires that the operands broadcast.
Tensor Map(MapKind kind, const Tensors& operands);

// A tensor, or a number that takes the dtype of the tensor beside it.
struct Term {
  Term(Tensor value) : tensor(value) {}
  Term(double value) : number(value) {}
  Tensor tensor;
  double number = 0;
};

Tensor Binary(MapKind kind, Term a, Term b);
inline Tensor operator+(Term a, Term b) { return Binary(MapKind::kAdd, a, b); }
inline Tensor operator-(Term a, Term b) { return Binary(MapKind::kSub, a, b); }
inline Tensor operator*(Term a, Term b) { return Binary(MapKind::kMul, a, b); }
inline Tensor operator/(Term a, Term b) { return Binary(MapKind::kDiv, a, b); }
inline Tensor operator&(Tensor a, Tensor b) { return Binary(MapKind::kAnd, a, b); }
inline Tensor operator|(Tensor a, Tensor b) { return Binary(MapKind::kOr, a, b); }
inline Tensor operator~(Tensor x) { return Map(MapKind::kNot, {x}); }
inline Tensor operator-(Tensor x) { return Map(MapKind::kNeg, {x}); }
inline Tensor Minimum(Term a, Term b) { return Binary(MapKind::kMin, a, b); }
inline Tensor Maximum(Term a, Term b) { return Binary(MapKind::kMax, a, b); }
inline Tensor Eq(Term a, Term b) { return Binary(MapKind::kEq, a, b); }
inline Tensor Lt(Term a, Term b) { return Binary(MapKind::kLt, a, b); }
inline Tensor Le(Term a, Term b) { return Binary(MapKind::kLe, a, b); }
inline Tensor Abs(Tensor x) { return Map(MapKind::kAbs, {x}); }
inline Tensor Exp(Tensor x) { return Map(MapKind::kExp, {x}); }
inline Tensor Log(Tensor x) { return Map(MapKind::kLog, {x}); }
inline Tensor Sqrt(Tensor x) { return Map(MapKind::kSqrt, {x}); }
inline Tensor Tanh(Tensor x) { return Map(MapKind::kTanh, {x}); }
Tensor Where(Tensor condition, Term a, Term b);

// The axes, in any order, stay as dims of 1. Not for bool, f16 or bf16.
Tensor Reduce(ReduceKind kind, Tensor x, Axes axes);
Tensor Mean(Tensor x, const Axes& axes);

// Of numbers of rank 2 or more; f16 and bf16 give f32. Requires that the sizes fit.
Tensor Matmul(Tensor lhs, Tensor rhs, ir::Precision precision = ir::Precision::kFull);
// As NumPy's, where an operand may also be a vector.
Tensor MatrixProduct(Tensor lhs, Tensor rhs, ir::Precision precision = ir::Precision::kFull);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_PRIMITIVES_H_
