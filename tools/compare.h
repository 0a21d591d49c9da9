// Comparing an output with what it should be.
#ifndef PLIANT_TOOLS_COMPARE_H_
#define PLIANT_TOOLS_COMPARE_H_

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

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_COMPARE_H_
