// The IR's primitives as functions of tensors, with NumPy's broadcasting.
//
// The caller has validated ranks, axes and dtypes. Sizes are validated here where a comment says
// so, and are otherwise the caller's to require. What would change nothing emits nothing.
#ifndef PLIANT_COMPILER_ONNX_EMIT_PRIMITIVES_H_
#define PLIANT_COMPILER_ONNX_EMIT_PRIMITIVES_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "compiler/onnx/emit/builder.h"

namespace pliant::onnx {

using Axes = std::vector<int64_t>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A tensor, or a number that takes the dtype of the tensor beside it.
struct Term {
  Term(Tensor value) : tensor(value) {}
  Term(double value) : number(value) {}
  Tensor tensor;
  double number = 0;
};

// [begin, end)
Axes AxisRange(int64_t begin, int64_t end);
Expr Product(Builder& builder, llvm::ArrayRef<Expr> dims);
Dims Joined(llvm::ArrayRef<Expr> head, llvm::ArrayRef<Expr> tail);
// Returns size / by, and requires that it leaves no remainder. `message` has the two as {0} and
// {1}.
Expr DivideEvenly(Builder& builder, Expr size, Operand by, llvm::StringRef message);

// These have rank 0.
Tensor Scalar(Builder& builder, DType dtype, double value);
Tensor Scalar(Builder& builder, Operand value, DType dtype = DType::kI64);

Tensor Zeros(Builder& builder, DType dtype, llvm::ArrayRef<Expr> dims);
// Constants of rank 1.
Tensor List(Builder& builder, ir::DataAttr data);
Tensor List(Builder& builder, DType dtype, llvm::ArrayRef<double> values);
// The one element of a tensor, if it comes from constants alone.
std::optional<double> OnlyElement(Tensor x);
// The one element of an integer or bool tensor. If it comes from data, that ends the segment.
Expr ValueOf(Tensor x);
// The same for an integer that cannot be negative.
Expr SizeFrom(Tensor x);

// The i64 list 0, 1, ... below `size`, on `axis` of `rank` axes whose other dims are 1.
Tensor Iota(Builder& builder, Operand size, int64_t axis = 0, int64_t rank = 1);

Tensor Reshape(Tensor x, llvm::ArrayRef<Expr> dims);
// Renames the dims by what has been learnt since `x` was made.
inline Tensor Refresh(Tensor x) { return Reshape(x, x.dims()); }
// Gives each dim whose formula has grown long a symbol of its own. That ends the segment.
Tensor NameLongDims(Tensor x);
// Rank 1.
inline Tensor Flatten(Tensor x) { return Reshape(x, Product(x.builder(), x.dims())); }
Tensor SplitAxis(Tensor x, int64_t axis, Operand outer, Operand inner);
// The opposite, for `axis` and the next.
Tensor JoinAxes(Tensor x, int64_t axis);
// Adds a dim of 1.
Tensor InsertAxis(Tensor x, int64_t axis);
// Adds dims of 1 at the end.
Tensor AppendAxes(Tensor x, int64_t count);
// Removes dims of 1.
Tensor DropAxes(Tensor x, const Axes& axes);
Tensor Transpose(Tensor x, const Axes& permutation);
// Keeps the order of the other axes.
Tensor MoveAxis(Tensor x, int64_t from, int64_t to);
inline Tensor SwapLastAxes(Tensor x) { return MoveAxis(x, x.rank() - 1, x.rank() - 2); }

// Requires that the two broadcast.
Dims BroadcastDims(Builder& builder, llvm::ArrayRef<Expr> a, llvm::ArrayRef<Expr> b);
// `dims` has at least the rank of `x`. Requires that each dim of `x` is its counterpart or 1.
Tensor BroadcastInto(Tensor x, llvm::ArrayRef<Expr> dims);
// The same where that is known already.
Tensor BroadcastTo(Tensor x, llvm::ArrayRef<Expr> dims);

Tensor Slice(Tensor x, int64_t axis, Operand start, Operand size, Operand step = 1);
// One position on `axis`, without that axis.
Tensor Pick(Tensor x, int64_t axis, Operand position);
Tensor Reverse(Tensor x, int64_t axis);
// Cuts `axis` to `size`, or fills it up with zeros.
Tensor WithSize(Tensor x, int64_t axis, Operand size);
// Puts `low` elements of `fill` before `axis`, and cuts or fills its end to give it `size`.
Tensor PadAxis(Tensor x, Term fill, int64_t axis, Operand low, Expr size);
Tensor Pad(Tensor x, Term fill, llvm::ArrayRef<Expr> low, llvm::ArrayRef<Expr> dims);
// Requires that the other dims are equal.
Tensor Concat(const Tensors& parts, int64_t axis);
// The same along a new axis.
Tensor Stack(Tensors parts, int64_t axis);
// The halves of the u8 `bytes`, the low one first, as i4 or u4.
Tensor Nibbles(Tensor bytes, DType dtype, llvm::ArrayRef<Expr> dims);
// What an op makes of a negative index. Only some of ONNX's count it from the end.
enum class Negative { kFromEnd, kRefused };
// A pl.gather whose indices are broadcast to `dims`.
Tensor Gather(Tensor x, const Tensors& indices, const Axes& sources, llvm::ArrayRef<Expr> dims,
              Negative negative = Negative::kFromEnd);
// Replaces `axis` by the dims of `indices`, as ONNX's Gather does.
Tensor Take(Tensor x, Tensor indices, int64_t axis, Negative negative = Negative::kFromEnd);

// `indices` has the rank of `x`, and gives the result's dims, as for ONNX's GatherElements.
Tensor GatherAlong(Tensor x, Tensor indices, int64_t axis);
// The positions that `indices` stand for. Fails the call for one that is out of range.
Tensor InBounds(Tensor indices, Expr size, Negative negative = Negative::kFromEnd);
// A pl.scatter whose positions are broadcast to the dims of `updates`, but for the last `run_axes`.
Tensor Scatter(Tensor x, Tensor positions, Tensor updates, std::optional<ReduceKind> combine = {},
               int64_t run_axes = 0);
// A pl.append whose result has `size` on `axis`. The other dims of `x` and `rows` are equal.
Tensor Append(Tensor x, Tensor starts, Tensor rows, int64_t axis, Expr length, Expr size);
// The flat positions of the elements that are not zero. Their number may end the segment.
Tensor TruePositions(Tensor x);
// The first `count` positions, or all, of a stable sort.
Tensor ArgSort(Tensor x, int64_t axis, bool descending = false, Expr count = {});

// A step within an op. Where it meets f16 or bf16 it is `relaxed`, and so need not round.
Tensor Cast(Tensor x, DType dtype);
// A cast that the model asks for.
Tensor ExplicitCast(Tensor x, DType dtype);
// Between f32 or f64 and an integer of its width, or between two integers of one width.
Tensor BitCast(Tensor x, DType dtype);
// Casts f16 and bf16 to f32.
inline Tensor Widen(Tensor x) { return ir::IsHalf(x.dtype()) ? Cast(x, DType::kF32) : x; }
// Requires that the operands broadcast.
Tensor Map(MapKind kind, const Tensors& operands);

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
// Where `x` is the sum of a softmax, the terms that are small beside its 1 keep their effect.
Tensor Log(Tensor x);
inline Tensor Sqrt(Tensor x) { return Map(MapKind::kSqrt, {x}); }
inline Tensor Floor(Tensor x) { return Map(MapKind::kFloor, {x}); }
inline Tensor Tanh(Tensor x) { return Map(MapKind::kTanh, {x}); }
inline Tensor Clamp(Tensor x, Term least, Term most) { return Minimum(Maximum(x, least), most); }
Tensor Where(Tensor condition, Term a, Term b);

// The axes, in any order, stay as dims of 1. Not for bool, f16 or bf16.
Tensor Reduce(ReduceKind kind, Tensor x, Axes axes);
// The same, without those axes.
inline Tensor ReduceAway(ReduceKind kind, Tensor x, const Axes& axes) {
  return DropAxes(Reduce(kind, x, axes), axes);
}
Tensor Scan(ReduceKind kind, Tensor x, int64_t axis);
// The position of the least or greatest element, with the axis kept. A NaN counts as that, as in
// NumPy.
Tensor ArgExtreme(ReduceKind kind, Tensor x, int64_t axis, bool last = false);
Tensor Mean(Tensor x, const Axes& axes);

// Of numbers of rank 2 or more; f16 and bf16 give f32. Requires that the sizes fit.
Tensor Matmul(Tensor lhs, Tensor rhs, ir::Precision precision = ir::Precision::kFull);
// As NumPy's, where an operand may also be a vector.
Tensor MatrixProduct(Tensor lhs, Tensor rhs, ir::Precision precision = ir::Precision::kFull);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_PRIMITIVES_H_
