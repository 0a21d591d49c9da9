// Products of 8-bit integers, which the quantised ops share.
#ifndef PLIANT_COMPILER_ONNX_QUANTIZATION_H_
#define PLIANT_COMPILER_ONNX_QUANTIZATION_H_

#include "compiler/onnx/node.h"

namespace pliant::onnx {

// The side of a matrix product. A scale or zero point of rank 1 has an element for each row of the
// left operand, or for each column of the right one.
enum class Side { kLeft, kRight };

// `x - zero_point` as an operand of an integral Matmul. `zero_point` may be null. Fails unless `x`
// is i8 or u8, with rank 1 or more, and the zero point suits it.
absl::StatusOr<Tensor> Centered(const Node& node, Tensor x, Tensor zero_point, Side side);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_QUANTIZATION_H_
