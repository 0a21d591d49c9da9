#include "compiler/codegen/generation_limits.h"

#include "absl/strings/str_cat.h"
#include "compiler/limits.h"

namespace pliant::codegen {

absl::Status CheckGenerationLimits(int64_t ops, int64_t steps, ir::FusionOp last) {
  const bool too_long = ops > kMaxGeneratedOps;
  if (!too_long && steps <= kCodegenSteps) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the model's kernels take more than ", too_long ? kMaxGeneratedOps : kCodegenSteps,
      too_long ? " operations" : " steps of work on shapes", ", the most that Pliant allows, by ",
      ir::OriginOf(last), "; fix some dims with --dim, or split the model in parts"));
}

}  // namespace pliant::codegen
