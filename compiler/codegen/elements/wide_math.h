// The f32 functions of the C library, of scalars or of whole vectors. Each is computed in f64, by a
// Taylor series over a reduced range, and rounded once.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_WIDE_MATH_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_WIDE_MATH_H_

#include "compiler/codegen/elements/builder.h"

namespace pliant::codegen {

// For a target that has no C library. Defines private functions of scalars under their C names,
// such as "sinf". A GPU kernel that calls any other runs on the host.
void DefineWideMath(Builder& b);
bool HasWideMath(const Builder& b);

// Calls a function such as "sin". One of f32 takes whole vectors, unless DefineWideMath has given
// the target its own. The others call the C library lane by lane.
mlir::Value CallMathLibrary(Builder& b, llvm::StringRef function, mlir::ValueRange operands);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_WIDE_MATH_H_
