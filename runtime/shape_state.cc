#include "runtime/shape_state.h"

#include <algorithm>

#include "runtime/call_errors.h"

namespace pliant::runtime {

absl::Status ShapeState::NotASize(ExprId id, absl::string_view subject) const {
  return BadSize(plan_, values_, id, subject);
}

void ShapeState::Compute(const Evaluate& step) {
  EvaluateExprs(plan_.exprs, step.begin, step.end, absl::MakeSpan(values_));
}

absl::Status ShapeState::Run(const Evaluate& step) {
  Compute(step);
  for (const Check& check : step.checks) {
    if (!Holds(check.condition)) return CheckFailed(plan_, values_, check);
  }
  return absl::OkStatus();
}

const Version& ShapeState::PickVersion(const Kernel& kernel, std::optional<uint32_t> forced) const {
  uint32_t to_skip = 0;
  if (forced) {
    uint32_t valid = 1;  // The last is unguarded.
    for (size_t i = 0; i + 1 < kernel.versions.size(); ++i) {
      valid += Holds(kernel.versions[i].guard) ? 1 : 0;
    }
    to_skip = *forced % valid;
  }
  for (const Version& version : kernel.versions) {
    if (!Holds(version.guard)) continue;
    if (forced ? to_skip-- == 0 : Holds(version.preference)) return version;
  }
  return kernel.versions.back();
}

const Version& ShapeState::VersionAfter(const Kernel& kernel, const Version& version) const {
  return *std::find_if(&version + 1, &kernel.versions.back(), [&](const Version& later) {
    return Holds(later.guard) && Holds(later.preference);
  });
}

}  // namespace pliant::runtime
