// Comparing an output with what it should be.
#ifndef PLIANT_TOOLS_TENSORS_COMPARE_H_
#define PLIANT_TOOLS_TENSORS_COMPARE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "runtime/tensor.h"

namespace pliant::tools {

// A float matches if |actual - expected| <= absolute + relative * |expected|.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// Returns the greatest absolute difference. Types and dims must be the same, and integers and bools
// equal. NaN matches NaN, and an infinity only itself. `tolerance` defaults to one that suits the
// type. An error continues a sentence that begins with the tensor's name.
absl::StatusOr<double> Compare(const TensorView& actual, const TensorView& expected,
                               std::optional<Tolerance> tolerance = std::nullopt);

struct Deviation {
  double greatest = 0;      // Of the absolute differences
  double relative_rms = 0;  // Their root mean square, over that of the expected values
  double cosine = 1;        // The similarity of the two as vectors. It is 0 if only one is zero.
};

// How far apart two tensors are. An infinity or a NaN that both have in one place is left out, and
// any other gives infinite differences and a cosine of 0. Fails as Compare does for types and dims.
absl::StatusOr<Deviation> MeasureDeviation(const TensorView& actual, const TensorView& expected);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TENSORS_COMPARE_H_
