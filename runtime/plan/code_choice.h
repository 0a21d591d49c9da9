// Picks the code that this machine runs from those of a compiled model.
#ifndef PLIANT_RUNTIME_PLAN_CODE_CHOICE_H_
#define PLIANT_RUNTIME_PLAN_CODE_CHOICE_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ral/cpu/host.h"
#include "ral/device.h"

namespace pliant::proto {
class Code;
class Program;
}  // namespace pliant::proto

namespace pliant::runtime {

// Fails, saying why, unless a device runs code of this architecture and these features.
using SupportCheck = absl::FunctionRef<decltype(ral::cpu::CheckHostSupports)>;

// The position of the first CPU code that the device can run. The error says why each is unfit.
// It is 0 for a GPU's program that has no code for the host.
absl::StatusOr<int> ChooseCode(const proto::Program& program,
                               SupportCheck check_supports = ral::cpu::CheckHostSupports);

// GPU `number` of the kind that `code` is for. A driver is opened only if this Pliant knows the
// code's target and ABI.
absl::StatusOr<std::unique_ptr<ral::Device>> OpenGpu(const proto::Code& code, int number);

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_CODE_CHOICE_H_
