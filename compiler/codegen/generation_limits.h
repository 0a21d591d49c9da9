// Keeps a small model from asking for unbounded code.
#ifndef PLIANT_COMPILER_CODEGEN_GENERATION_LIMITS_H_
#define PLIANT_COMPILER_CODEGEN_GENERATION_LIMITS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "ir/ops.h"

namespace pliant::codegen {

// `ops` and `steps` are the totals for one target, up to and including the fusion `last`.
absl::Status CheckGenerationLimits(int64_t ops, int64_t steps, ir::FusionOp last);

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_GENERATION_LIMITS_H_
