// The `pl` dialect with its types and attributes, which dialect.td describes.
#ifndef PLIANT_IR_DIALECT_H_
#define PLIANT_IR_DIALECT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/bytes.h"
#include "llvm/ADT/DenseSet.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "shape_analysis/expr.h"

namespace pliant::shape {
inline llvm::hash_code hash_value(Expr expr) { return llvm::hash_value(expr.node()); }
}  // namespace pliant::shape

#include "ir/dialect.h.inc"
#include "ir/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/attributes.h.inc"

namespace pliant::ir {

// The expressions of all IR in `context`. They are not thread-safe, so neither is the IR.
shape::ExprContext& ExprsOf(mlir::MLIRContext* context);

inline TensorType TypeOf(mlir::Value value) { return mlir::cast<TensorType>(value.getType()); }
inline llvm::ArrayRef<shape::Expr> DimsOf(mlir::Value value) { return TypeOf(value).getDims(); }
inline DType DTypeOf(mlir::Value value) { return TypeOf(value).getDtype(); }

// A bool takes one byte. Any byte but 0 reads as true, and true is written as 1.
int64_t ByteSize(DType dtype);
bool IsFloat(DType dtype);
inline bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
inline bool IsNibble(DType dtype) { return dtype == DType::kI4 || dtype == DType::kU4; }
// Of its values, which for an i4 or a u4 is less than it takes in memory.
inline int BitWidth(DType dtype) { return IsNibble(dtype) ? 4 : 8 * ByteSize(dtype); }
bool IsSignedInteger(DType dtype);
bool IsUnsignedInteger(DType dtype);
inline bool IsInteger(DType dtype) { return IsSignedInteger(dtype) || IsUnsignedInteger(dtype); }

}  // namespace pliant::ir

#endif  // PLIANT_IR_DIALECT_H_
