// Runs a user's kernel in the reference interpreter, one program after the other.
#ifndef PLIANT_COMPILER_REFERENCE_PROGRAMS_H_
#define PLIANT_COMPILER_REFERENCE_PROGRAMS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/reference/array.h"
#include "ir/kernels/ops.h"

namespace pliant::reference {

// The values of a launch's expressions.
struct LaunchSizes {
  std::vector<int64_t> grid;
  std::vector<int64_t> scalars;
  std::vector<std::vector<int64_t>> result_dims;
};

// Gives the results. An error continues a sentence that begins with the launch's origin.
absl::StatusOr<std::vector<Array>> RunPrograms(ir::pk::LaunchOp launch,
                                               llvm::ArrayRef<Array> inputs,
                                               const LaunchSizes& sizes);

}  // namespace pliant::reference

#endif  // PLIANT_COMPILER_REFERENCE_PROGRAMS_H_
