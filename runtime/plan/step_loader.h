// Loads a program's steps, once its tables are in the plan. A flaw is noted in the checker.
#ifndef PLIANT_RUNTIME_PLAN_STEP_LOADER_H_
#define PLIANT_RUNTIME_PLAN_STEP_LOADER_H_

#include <vector>

#include "runtime/plan/plan_checker.h"

namespace pliant::runtime {

// `code` is as for LoadPlan.
std::vector<Step> LoadSteps(int code, PlanChecker& checker);

Evaluate LoadEvaluate(const proto::Evaluate& source, PlanChecker& checker);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_STEP_LOADER_H_
