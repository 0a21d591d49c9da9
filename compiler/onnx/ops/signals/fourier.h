// The discrete Fourier transform of any length, in time n log n.
#ifndef PLIANT_COMPILER_ONNX_OPS_SIGNALS_FOURIER_H_
#define PLIANT_COMPILER_ONNX_OPS_SIGNALS_FOURIER_H_

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

struct Complex {
  Tensor re;
  Tensor im;  // Null stands for zeros.
};

template <typename Function>
Complex Each(const Complex& z, Function function) {
  return {function(z.re), z.im ? function(z.im) : Tensor()};
}

// The first `bins` of the transform of each row of an f32 or f64 matrix, whose rows are not empty.
absl::StatusOr<Complex> Transform(const Node& node, Complex rows, Expr bins);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_OPS_SIGNALS_FOURIER_H_
