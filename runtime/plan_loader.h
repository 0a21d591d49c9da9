// Turns a program from a file into a Plan, checking all that a call will rely on.
#ifndef PLIANT_RUNTIME_PLAN_LOADER_H_
#define PLIANT_RUNTIME_PLAN_LOADER_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "proto/file.h"
#include "ral/cpu/host.h"
#include "runtime/plan.h"

namespace pliant::runtime {

// How deeply branches and loops may nest.
inline constexpr int kMaxNesting = 32;

// Fails, saying why, unless a device runs code of this architecture and these features.
using SupportCheck = absl::FunctionRef<decltype(ral::cpu::CheckHostSupports)>;

// The position of the first code that the device can run. The error says why each is unfit.
absl::StatusOr<int> ChooseCode(const proto::Program& program,
                               SupportCheck check_supports = ral::cpu::CheckHostSupports);

// Validates the versions of every code, and keeps those of `code`.
absl::StatusOr<Plan> LoadPlan(const proto::VerifiedFile& file, int code);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_LOADER_H_
