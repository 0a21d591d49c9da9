// Picks the code that this machine runs from those of a compiled model.
#ifndef PLIANT_RUNTIME_PLAN_CODE_CHOICE_H_
#define PLIANT_RUNTIME_PLAN_CODE_CHOICE_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ral/cpu/host.h"
#include "ral/driver.h"

namespace pliant::proto {
class Code;
class Program;
}  // namespace pliant::proto

namespace pliant::runtime {

// Fails, saying why, unless a device runs code of this architecture and these features.
using SupportCheck = absl::FunctionRef<decltype(ral::cpu::CheckHostSupports)>;

// The driver that `code` names. Fails unless this Pliant knows the code's target and its ABI.
absl::StatusOr<const ral::Driver*> DriverFor(const proto::Code& code);

// The position of the first code for the host that this machine can run. The error says why each is
// unfit. It is 0 if the program is for a device with its own memory, and has no code for the host.
// `check_supports` takes the place of the drivers' own checks.
absl::StatusOr<int> ChooseCode(const proto::Program& program,
                               std::optional<SupportCheck> check_supports = {});

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_CODE_CHOICE_H_
