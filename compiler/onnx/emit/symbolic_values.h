// Computes small integer and bool tensors as expressions, so that shape arithmetic needs no kernel.
#ifndef PLIANT_COMPILER_ONNX_EMIT_SYMBOLIC_VALUES_H_
#define PLIANT_COMPILER_ONNX_EMIT_SYMBOLIC_VALUES_H_

#include <optional>

#include "compiler/onnx/emit/builder.h"

namespace pliant::onnx {

// The elements of a primitive's result, whose dims are static. Absent if the builder does not know
// those of its operands, or if expressions cannot say what the op does. May add checks.
std::optional<Dims> EvaluateSymbolically(Builder& builder, mlir::Operation* op);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_SYMBOLIC_VALUES_H_
