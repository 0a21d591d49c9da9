#include "runtime/executable.h"

#include "absl/strings/str_cat.h"
#include "proto/file.h"
#include "ral/cpu/workers.h"
#include "runtime/plan_loader.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

ral::cpu::Guard ToGuard(GuardPages pages) {
  if (pages == GuardPages::kOff) return ral::cpu::Guard::kNone;
  return pages == GuardPages::kAfter ? ral::cpu::Guard::kAfter : ral::cpu::Guard::kBefore;
}

absl::StatusOr<std::unique_ptr<ral::Module>> LoadCode(ral::Device& device,
                                                      const proto::Code& code) {
  const std::vector<std::string> features(code.features().begin(), code.features().end());
  const std::vector<std::string> functions(code.functions().begin(), code.functions().end());
  return device.Load({code.architecture(), features, code.object(), functions});
}

}  // namespace

BackEnd& CurrentBackEnd() {
  static BackEnd back_end;
  return back_end;
}

absl::StatusOr<Executable> LoadExecutable(const proto::VerifiedFile& file,
                                          const LoadOptions& options) {
  std::shared_ptr<ral::cpu::Workers> workers = options.workers;
  if (workers == nullptr) {
    PLIANT_ASSIGN_OR_RETURN(workers, StartWorkers(options.threads));
  } else if (options.threads != 0) {
    return absl::InvalidArgumentError(
        "both a number of threads and a thread pool are given; the pool has its own size");
  }
  if (options.memory_limit < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot have a memory limit of ", options.memory_limit,
                     " bytes; ask for 1 or more, or 0 for the default"));
  }
  const BackEnd& back_end = CurrentBackEnd();
  ral::cpu::Guard guard = ToGuard(options.guard_pages);
  if (back_end.always_guarded && guard == ral::cpu::Guard::kNone) guard = ral::cpu::Guard::kAfter;
  Executable executable;
  PLIANT_ASSIGN_OR_RETURN(const int code, ChooseCode(file.program(), back_end.check_supports));
  PLIANT_ASSIGN_OR_RETURN(executable.plan, LoadPlan(file, code));
  executable.code_level = file.program().code(code).level();
  executable.threads = workers->threads();
  executable.memory_limit =
      options.memory_limit > 0 ? options.memory_limit : ral::cpu::MemoryBytes();
  executable.guarded = guard != ral::cpu::Guard::kNone;

  executable.device = back_end.create_device({std::move(workers), guard});
  ral::Device& device = *executable.device;
  PLIANT_ASSIGN_OR_RETURN(executable.module, LoadCode(device, file.program().code(code)));
  PLIANT_ASSIGN_OR_RETURN(executable.empty, device.Allocate(0));
  for (const Weight& weight : executable.plan.weights) {
    PLIANT_ASSIGN_OR_RETURN(executable.weights.emplace_back(),
                            device.Import(file.weights().data() + weight.offset, weight.bytes));
  }
  executable.contents = file.contents();
  return executable;
}

}  // namespace pliant::runtime
