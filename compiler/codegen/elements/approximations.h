// The common f32 functions in vector instructions, each within 4e-7 of the true value, relatively.
// NaN stays NaN, and infinities and denormals give what the exact functions give.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_APPROXIMATIONS_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_APPROXIMATIONS_H_

#include "compiler/codegen/elements/builder.h"
#include "ir/dialect.h"

namespace pliant::codegen {

// The coefficients come lowest power first.
mlir::Value Polynomial(Builder& b, mlir::Value x, llvm::ArrayRef<double> coefficients);
// Both let NaN through.
mlir::Value AtMost(Builder& b, mlir::Value x, double limit);
mlir::Value AtLeast(Builder& b, mlir::Value x, double limit);

mlir::Value ApproximateExp(Builder& b, mlir::Value x);
// The same in fewer instructions, for an `x` that is not positive.
mlir::Value ApproximateExpOfNegative(Builder& b, mlir::Value x);
mlir::Value ApproximateErf(Builder& b, mlir::Value x);
// In half the instructions, and within 3e-5 absolutely. From 3 on it is exactly 1.
mlir::Value RoughErf(Builder& b, mlir::Value x);
mlir::Value ApproximateTanh(Builder& b, mlir::Value x);

// Of the logarithms, the circular functions and their inverses, expm1, sinh and cosh. Null for
// others.
using Approximation = mlir::Value (*)(Builder& b, mlir::Value x);
Approximation FindApproximation(ir::MapKind kind);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_APPROXIMATIONS_H_
