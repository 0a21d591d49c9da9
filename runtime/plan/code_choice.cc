#include "runtime/plan/code_choice.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/model.pb.h"
#include "ral/cuda/cuda_device.h"
#include "ral/gpu_kernel_abi.h"
#include "ral/opencl/opencl_device.h"
#include "runtime/call/errors.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

absl::Status UnknownTarget(const proto::Code& code) {
  return absl::UnimplementedError(
      absl::StrCat("the code is for target '", code.target(), "', which this Pliant lacks"));
}

absl::Status CheckAbi(const proto::Code& code, uint32_t latest) {
  if (code.abi_version() != 0 && code.abi_version() <= latest) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("the code uses kernel ABI version ",
                                               code.abi_version(), ", but this Pliant has version ",
                                               latest));
}

absl::Status CheckCanRun(const proto::Code& code, SupportCheck check_supports) {
  if (code.target() != "cpu") return UnknownTarget(code);
  PLIANT_RETURN_IF_ERROR(CheckAbi(code, PLIANT_KERNEL_ABI_VERSION));
  const std::vector<std::string> features(code.features().begin(), code.features().end());
  return check_supports(code.architecture(), features);
}

}  // namespace

absl::StatusOr<int> ChooseCode(const proto::Program& program, SupportCheck check_supports) {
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

absl::StatusOr<std::unique_ptr<ral::Device>> OpenGpu(const proto::Code& code, int number) {
  const bool cuda = code.target() == "cuda";
  const absl::Status known = cuda || code.target() == "opencl"
                                 ? CheckAbi(code, PLIANT_GPU_KERNEL_ABI_VERSION)
                                 : UnknownTarget(code);
  if (!known.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(known.message(), "; compile the model again with this Pliant"));
  }
  return cuda ? ral::cuda::CreateDevice(number) : ral::opencl::CreateDevice(number);
}

}  // namespace pliant::runtime
