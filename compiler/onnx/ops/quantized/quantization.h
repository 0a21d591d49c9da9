// Conversions between floats and quantised integers, which the quantised ops share.
//
// Each dequantisation is one map, whose zero point and scale reach its dims by views alone. Later
// passes read from those views how the two vary, and so can keep weights at their own width.
#ifndef PLIANT_COMPILER_ONNX_OPS_QUANTIZED_QUANTIZATION_H_
#define PLIANT_COMPILER_ONNX_OPS_QUANTIZED_QUANTIZATION_H_

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

// An integer q stands for (q - zero_point) * scale. A null zero point is 0.
struct Encoding {
  Tensor scale;
  Tensor zero_point;
};

// An input with one element, or a list with one for each of `count` channels. The result has rank 0
// or 1, and is null if the input is left out.
absl::StatusOr<Tensor> OneOrEach(const Node& node, size_t input, Expr count);

// The inputs at these positions, with the scale as f32. For a whole tensor they have rank 0, and
// for its channels each is as OneOrEach gives it.
absl::StatusOr<Encoding> PerTensor(const Node& node, size_t scale, size_t zero_point);
absl::StatusOr<Encoding> PerChannel(const Node& node, size_t scale, size_t zero_point, Expr count);

// The blocks that cover `size` elements. The last may be short.
Expr BlockCount(Expr size, int64_t block);
// Repeats each element `block` times along `axis`, up to `size`. There are BlockCount of them.
Tensor SpreadOverBlocks(Tensor x, int64_t axis, int64_t block, Expr size);

// Fails if `zero_point` is given, and has another dtype than `x`.
absl::Status ExpectOneType(const Node& node, Tensor x, Tensor zero_point);

// The encoding broadcasts to `x`, and its scale is f32 or i32. So is the result.
Tensor Dequantize(Tensor x, const Encoding& encoding);

// `x - zero_point` as i32, which is how a matmul takes an operand of 8 bits. `zero_point` may be
// null. Requires that it has the dtype of `x`, and broadcasts into it.
absl::StatusOr<Tensor> Centered(const Node& node, Tensor x, Tensor zero_point);

// Rounds a number of steps to the nearest, adds `zero_point` unless that is null, and saturates.
Tensor Quantize(Tensor steps, Tensor zero_point, DType dtype);
// The same of i32 sums times `scale`, to the dtype of the zero point.
Tensor Requantize(Tensor sums, Tensor scale, Tensor zero_point);

struct Quantized {
  Tensor values;
  Encoding encoding;
};

// To u8, over the range of all of `x`, as DynamicQuantizeLinear does.
Quantized QuantizeDynamically(Tensor x);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_OPS_QUANTIZED_QUANTIZATION_H_
