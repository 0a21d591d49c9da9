// Reads a tensor at fractional positions along one axis.
#ifndef PLIANT_COMPILER_ONNX_OPS_IMAGES_RESAMPLE_H_
#define PLIANT_COMPILER_ONNX_OPS_IMAGES_RESAMPLE_H_

#include <cstdint>

#include "compiler/onnx/emit/primitives.h"

namespace pliant::onnx {

struct Filter {
  // The distance from which a tap has no weight.
  int64_t support() const { return cubic ? 2 : 1; }

  bool cubic = false;  // Or else linear
  double cubic_coefficient = 0;
  // Whether taps beyond the ends count for nothing, rather than repeat the end.
  bool excludes_outside = false;
};

// The elements that make up the value at each of some positions along an axis of `size`.
struct Taps {
  Tensor places;  // Whole floats, which may lie outside the axis
  Tensor weights;

  Tensor AreInside(Expr size) const;
  // The nearest i64 positions inside the axis.
  Tensor Clamped(Expr size) const;
};

// `positions` are floats with a dim of 1 on `axis`, which in the result runs over the taps.
Taps TapsAround(Tensor positions, int64_t axis, const Filter& filter = {});

// In each of these, `positions` is a list of floats whose length replaces the dim of `axis`.

// The positions are whole numbers, and are clamped.
Tensor SampleNearest(Tensor x, int64_t axis, Tensor positions);

// `x` has the type of the positions.
Tensor Interpolate(Tensor x, int64_t axis, Tensor positions, const Filter& filter);

// The same, with the filter widened by 1 / `scale` if that is more than 1. `scale` has rank 0.
Tensor InterpolateSmoothly(Tensor x, int64_t axis, Tensor positions, const Filter& filter,
                           Tensor scale);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_OPS_IMAGES_RESAMPLE_H_
