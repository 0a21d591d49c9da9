// Turns a program from a file into a Plan, checking all that a call will rely on.
#ifndef PLIANT_RUNTIME_PLAN_LOADER_H_
#define PLIANT_RUNTIME_PLAN_LOADER_H_

#include "absl/status/statusor.h"
#include "proto/file.h"
#include "runtime/plan/plan.h"

namespace pliant::runtime {

class PlanChecker;

// How deeply branches and loops may nest.
inline constexpr int kMaxNesting = 32;

// Validates the versions of every code, and keeps those of `code`. For a device with its own memory
// it keeps that device's, and `code` is for the kernels on the host; 0 then stands for the first
// such code. A code whose driver is unknown can never run, and is not held to a driver's limits.
absl::StatusOr<Plan> LoadPlan(const proto::VerifiedFile& file, int code);

// These two are the part of LoadPlan that loads steps, once the tables are in the plan. They note a
// flaw in the checker.
std::vector<Step> LoadSteps(int code, PlanChecker& checker);
Evaluate LoadEvaluate(const proto::Evaluate& source, PlanChecker& checker);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_LOADER_H_
