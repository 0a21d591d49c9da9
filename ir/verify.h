// What the ops' own verifiers and methods are written with. Only ir/ includes it.
#ifndef PLIANT_IR_VERIFY_H_
#define PLIANT_IR_VERIFY_H_

#include "ir/indexing.h"

namespace pliant::ir {

using llvm::ArrayRef;
using mlir::LogicalResult;
using mlir::OpBuilder;
using mlir::Value;
using shape::Expr;

inline LogicalResult Expect(mlir::Operation* op, bool holds, llvm::StringRef what) {
  return holds ? mlir::success() : op->emitOpError("expects ") << what;
}

// No op may need two such dims to be equal, even in code that a check keeps from running.
inline bool PlainlyDiffer(Expr a, Expr b) { return a.constant() && b.constant() && a != b; }

inline bool IsAxis(int64_t axis, Value x) { return axis >= 0 && axis < TypeOf(x).rank(); }
inline bool SameDTypeAndRank(Value a, Value b) {
  return DTypeOf(a) == DTypeOf(b) && TypeOf(a).rank() == TypeOf(b).rank();
}

// A result without elements reads nothing, and so is always in bounds.
inline Expr UnlessEmpty(Value result, Expr in_bounds) {
  return shape::Or(shape::Equal(TypeOf(result).elementCount(), 0), in_bounds);
}

inline Value InputIfEveryAxisIsKept(Primitive op) {
  const auto keeps = [&](int64_t axis) { return op.KeepsAxis(axis); };
  return llvm::all_of(llvm::seq(op.ResultType().rank()), keeps) ? op->getOperand(0) : Value();
}

// Returns a list of `rank` entries with items[i] at to[i], and `other` elsewhere.
template <typename T>
std::vector<T> Moved(ArrayRef<T> items, ArrayRef<int64_t> to, int64_t rank, T other) {
  std::vector<T> moved(rank, other);
  for (auto [item, place] : llvm::zip_equal(items, to)) moved[place] = item;
  return moved;
}

}  // namespace pliant::ir

#endif  // PLIANT_IR_VERIFY_H_
