#include "runtime/plan/code_choice.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/model.pb.h"
#include "runtime/call/errors.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

absl::Status CheckCanRun(const proto::Code& code, std::optional<SupportCheck> check_supports) {
  PLIANT_ASSIGN_OR_RETURN(const ral::Driver* driver, DriverFor(code));
  const std::vector<std::string> features(code.features().begin(), code.features().end());
  if (check_supports) return (*check_supports)(code.architecture(), features);
  if (driver->check_supports == nullptr) return absl::OkStatus();
  return driver->check_supports(code.architecture(), features);
}

}  // namespace

absl::StatusOr<const ral::Driver*> DriverFor(const proto::Code& code) {
  const ral::Driver* driver = ral::FindDriver(code.target());
  if (driver == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("the code is for target '", code.target(), "', which this Pliant lacks"));
  }
  if (code.abi_version() != 0 && code.abi_version() <= driver->abi_version) return driver;
  return absl::FailedPreconditionError(
      absl::StrCat("the code uses kernel ABI version ", code.abi_version(),
                   ", but this Pliant has version ", driver->abi_version));
}

absl::StatusOr<int> ChooseCode(const proto::Program& program,
                               std::optional<SupportCheck> check_supports) {
  if (program.code().empty()) return MalformedPlan("it has no code");
  const int first = program.has_device_symbols() ? 1 : 0;
  if (first == program.code_size()) return 0;
  std::vector<std::string> reasons;
  for (int i = first; i < program.code_size(); ++i) {
    const absl::Status status = CheckCanRun(program.code(i), check_supports);
    if (status.ok()) return i;
    reasons.push_back(absl::StrCat("at level ", program.code(i).level(), ", ", status.message()));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("this machine cannot run the model: ", absl::StrJoin(reasons, "; "),
                   "; compile the model again on this machine, or with a --cpu level that it has"));
}

}  // namespace pliant::runtime
