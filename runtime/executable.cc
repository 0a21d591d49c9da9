#include "runtime/executable.h"

#include "absl/strings/str_cat.h"
#include "proto/address_space.h"
#include "proto/file.h"
#include "ral/cpu/workers.h"
#include "runtime/plan/code_choice.h"
#include "runtime/plan/loader.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

ral::cpu::Guard ToGuard(GuardPages pages) {
  if (pages == GuardPages::kOff) return ral::cpu::Guard::kNone;
  return pages == GuardPages::kAfter ? ral::cpu::Guard::kAfter : ral::cpu::Guard::kBefore;
}

absl::StatusOr<std::unique_ptr<ral::Module>> LoadCode(ral::Device& device,
                                                      const proto::Code& code) {
  // LLVM's linker cannot fail gracefully. Each function costs it some dozens of small allocations,
  // and each of those takes a page in a thread for which malloc could not make an arena.
  constexpr size_t kBytesPerFunction = 128 << 10;
  constexpr size_t kBytesPerObjectByte = 16;
  PLIANT_RETURN_IF_ERROR(proto::RequireRoom(
      kBytesPerFunction * code.functions_size() + kBytesPerObjectByte * code.object().size(),
      "the model's code"));
  const std::vector<std::string> features(code.features().begin(), code.features().end());
  const std::vector<std::string> functions(code.functions().begin(), code.functions().end());
  return device.Load({code.architecture(), features, code.object(), functions});
}

class BufferPart final : public ral::Buffer {
 public:
  BufferPart(std::byte* address, size_t size) : address_(address), size_(size) {}

  std::byte* address() const override { return address_; }
  size_t size() const override { return size_; }

 private:
  std::byte* address_;
  size_t size_;
};

// `cpu` has its device, and gets the rest.
absl::Status LoadOnCpu(const proto::VerifiedFile& file, int code, const Plan& plan, Resident& cpu) {
  PLIANT_ASSIGN_OR_RETURN(cpu.module, LoadCode(*cpu.device, file.program().code(code)));
  PLIANT_ASSIGN_OR_RETURN(cpu.empty, cpu.device->Allocate(0));
  for (const Weight& weight : plan.weights) {
    PLIANT_ASSIGN_OR_RETURN(
        cpu.weights.emplace_back(),
        cpu.device->Import(file.weights().data() + weight.offset, weight.bytes));
  }
  return absl::OkStatus();
}

absl::Status LoadOnGpu(const proto::VerifiedFile& file, const Plan& plan, Resident& gpu) {
  if (const proto::Code& code = file.program().code(0); !code.functions().empty()) {
    PLIANT_ASSIGN_OR_RETURN(gpu.module, LoadCode(*gpu.device, code));
  }
  PLIANT_ASSIGN_OR_RETURN(gpu.empty, gpu.device->Allocate(0));
  auto uploaded = gpu.device->Import(file.weights().data(), file.weights().size());
  if (!uploaded.ok()) {
    return absl::Status(
        uploaded.status().code(),
        absl::StrCat("cannot put the weights on the device: ", uploaded.status().message()));
  }
  gpu.all_weights = *std::move(uploaded);
  for (const Weight& weight : plan.weights) {
    const uint64_t offset = weight.bytes == 0 ? 0 : weight.offset;
    gpu.weights.push_back(
        std::make_unique<BufferPart>(gpu.all_weights->address() + offset, weight.bytes));
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const proto::Program& program, const LoadOptions& options) {
  if (options.workers != nullptr && options.threads != 0) {
    return absl::InvalidArgumentError(
        "both a number of threads and a thread pool are given; the pool has its own size");
  }
  if (options.memory_limit < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot have a memory limit of ", options.memory_limit,
                     " bytes; ask for 1 or more, or 0 for the default"));
  }
  if (options.device != 0 && !program.has_device_symbols()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use device ", options.device,
                     ": the model is compiled for the CPU, which is device 0"));
  }
  return absl::OkStatus();
}

}  // namespace

BackEnd& CurrentBackEnd() {
  static BackEnd back_end;
  return back_end;
}

absl::StatusOr<Executable> LoadExecutable(const proto::VerifiedFile& file,
                                          const LoadOptions& options) {
  const proto::Program& program = file.program();
  PLIANT_RETURN_IF_ERROR(CheckOptions(program, options));
  std::shared_ptr<ral::cpu::Workers> workers = options.workers;
  if (workers == nullptr) {
    PLIANT_ASSIGN_OR_RETURN(workers, StartWorkers(options.threads));
  }
  // The plan and the workers' stacks may have taken the margin, and LLVM is asked about the CPU
  // next.
  PLIANT_RETURN_IF_ERROR(proto::RequireRoom(0, "the model"));
  const BackEnd& back_end = CurrentBackEnd();
  ral::cpu::Guard guard = ToGuard(options.guard_pages);
  if (back_end.always_guarded && guard == ral::cpu::Guard::kNone) guard = ral::cpu::Guard::kAfter;
  Executable executable;
  PLIANT_ASSIGN_OR_RETURN(const int code, ChooseCode(program, back_end.check_supports));
  PLIANT_ASSIGN_OR_RETURN(executable.plan, LoadPlan(file, code));
  Plan& plan = executable.plan;
  executable.code_level = program.code(plan.device_symbols ? 0 : code).level();
  executable.threads = workers->threads();
  int64_t memory_bytes = 0;
  if (plan.device_symbols) {
    PLIANT_ASSIGN_OR_RETURN(executable.main.device,
                            back_end.open_gpu(program.code(0), options.device));
    PLIANT_RETURN_IF_ERROR(LoadOnGpu(file, plan, executable.main));
    const ral::Properties properties = executable.main.device->properties();
    plan.constants[plan.device_symbols->units] = properties.units;
    plan.constants[plan.device_symbols->scratch_bytes] = properties.scratch_bytes;
    plan.constants[plan.device_symbols->has_matmul] = properties.has_matmul ? 1 : 0;
    memory_bytes = properties.memory_bytes;
  } else {
    memory_bytes = ral::cpu::MemoryBytes();
  }
  executable.memory_limit = options.memory_limit > 0 ? options.memory_limit : memory_bytes;
  if (!plan.device_symbols || code > 0) {
    Resident& cpu = plan.device_symbols ? executable.host : executable.main;
    bool& guarded = plan.device_symbols ? executable.host_guarded : executable.guarded;
    guarded = guard != ral::cpu::Guard::kNone;
    cpu.device = back_end.create_device({std::move(workers), guard});
    PLIANT_RETURN_IF_ERROR(LoadOnCpu(file, code, plan, cpu));
  }
  executable.contents = file.contents();
  return executable;
}

}  // namespace pliant::runtime
