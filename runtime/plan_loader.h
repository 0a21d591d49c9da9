// Turns a program from a file into a Plan, checking all that a call will rely on.
#ifndef PLIANT_RUNTIME_PLAN_LOADER_H_
#define PLIANT_RUNTIME_PLAN_LOADER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "proto/file.h"
#include "runtime/plan.h"

namespace pliant::runtime {

// How deeply branches and loops may nest.
inline constexpr int kMaxNesting = 32;

// The position of the first code that this machine can run. The error says why each is unfit.
absl::StatusOr<int> ChooseCode(const proto::Program& program);

// Validates the versions of every code, and keeps those of `code`.
absl::StatusOr<Plan> LoadPlan(const proto::VerifiedFile& file, int code);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_LOADER_H_
