#include "runtime/executable.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "proto/address_space.h"
#include "proto/file.h"
#include "ral/cpu/workers.h"
#include "runtime/plan/code_choice.h"
#include "runtime/plan/library_call.h"
#include "runtime/plan/loader.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

using CodeCache = std::shared_ptr<const ral::CodeCache>;

ral::cpu::Guard ToGuard(GuardPages pages) {
  if (pages == GuardPages::kOff) return ral::cpu::Guard::kNone;
  return pages == GuardPages::kAfter ? ral::cpu::Guard::kAfter : ral::cpu::Guard::kBefore;
}

absl::StatusOr<std::unique_ptr<ral::Module>> LoadCode(ral::Device& device, const proto::Code& code,
                                                      absl::Span<const std::string> features,
                                                      const CodeCache& cache) {
  // LLVM's linker cannot fail gracefully. Each function costs it some dozens of small allocations,
  // and each of those takes a page in a thread for which malloc could not make an arena.
  constexpr size_t kBytesPerFunction = 128 << 10;
  constexpr size_t kBytesPerObjectByte = 16;
  PLIANT_RETURN_IF_ERROR(proto::RequireRoom(
      kBytesPerFunction * code.functions_size() + kBytesPerObjectByte * code.object().size(),
      "the model's code"));
  const std::vector<std::string> functions(code.functions().begin(), code.functions().end());
  return device.Load({code.architecture(), features, code.object(), functions, cache});
}

// Where the file's weights are cut into allocations, from 0. Some drivers allow one only a part of
// the device's memory.
std::vector<uint64_t> CutsAmong(std::vector<Weight> weights) {
  constexpr uint64_t kUsualBytes = 256 << 20;
  std::ranges::sort(weights, {}, &Weight::offset);
  std::vector<uint64_t> cuts = {0};
  uint64_t end = 0;
  for (const auto& [offset, bytes] : weights) {
    if (bytes == 0) continue;
    if (end > 0 && offset >= end && offset + bytes - cuts.back() > kUsualBytes)
      cuts.push_back(offset);
    end = std::max<uint64_t>(end, offset + bytes);
  }
  return cuts;
}

absl::Status UploadWeights(absl::string_view bytes, const std::vector<Weight>& weights,
                           Resident& resident) {
  const std::vector<uint64_t> cuts = CutsAmong(weights);
  for (size_t i = 0; i < cuts.size(); ++i) {
    const uint64_t end = i + 1 < cuts.size() ? cuts[i + 1] : bytes.size();
    auto uploaded = resident.device->Import(bytes.data() + cuts[i], end - cuts[i]);
    if (!uploaded.ok()) {
      return {uploaded.status().code(),
              absl::StrCat("cannot put the weights on the device: ", uploaded.status().message())};
    }
    resident.all_weights.push_back(*std::move(uploaded));
  }
  for (const Weight& weight : weights) {
    const uint64_t offset = weight.bytes == 0 ? 0 : weight.offset;
    const size_t piece = std::ranges::upper_bound(cuts, offset) - cuts.begin() - 1;
    resident.weights.push_back(std::make_unique<ral::Buffer>(
        resident.all_weights[piece]->address() + (offset - cuts[piece]), weight.bytes));
  }
  return absl::OkStatus();
}

// Opens a device for `code`, and puts that code and the weights on it.
absl::StatusOr<Resident> LoadResident(const proto::VerifiedFile& file, const proto::Code& code,
                                      const Plan& plan, ral::OpenOptions options,
                                      const CodeCache& cache = nullptr) {
  Resident resident;
  const std::vector<std::string> features(code.features().begin(), code.features().end());
  options.features = features;
  PLIANT_ASSIGN_OR_RETURN(resident.driver, DriverFor(code));
  PLIANT_ASSIGN_OR_RETURN(resident.device, resident.driver->open(options));
  ral::Device& device = *resident.device;
  if (resident.driver->shares_host_memory || !code.functions().empty()) {
    PLIANT_ASSIGN_OR_RETURN(resident.module, LoadCode(device, code, features, cache));
  }
  PLIANT_ASSIGN_OR_RETURN(resident.empty, device.Allocate(0));
  if (resident.driver->shares_host_memory) {
    // Each is imported by itself, so that it can have guard pages.
    for (const Weight& weight : plan.weights) {
      PLIANT_ASSIGN_OR_RETURN(resident.weights.emplace_back(),
                              device.Import(file.weights().data() + weight.offset, weight.bytes));
    }
    return resident;
  }
  PLIANT_RETURN_IF_ERROR(UploadWeights(file.weights(), plan.weights, resident));
  return resident;
}

// Fails if some version calls a library that the device lacks.
absl::Status CheckLibraries(const std::vector<Step>& steps, const ral::Device& device) {
  absl::Status status;
  for (const Step& step : steps) {
    if (const auto* branch = std::get_if<Branch>(&step.action)) {
      status.Update(CheckLibraries(branch->then_steps, device));
      status.Update(CheckLibraries(branch->else_steps, device));
    }
    if (const auto* loop = std::get_if<Loop>(&step.action))
      status.Update(CheckLibraries(loop->steps, device));
    const auto* kernel = std::get_if<Kernel>(&step.action);
    if (kernel == nullptr || kernel->on_host) continue;
    for (const Version& version : kernel->versions) {
      for (const Launch& launch : version.launches) {
        if (launch.library != nullptr && status.ok())
          status =
              device.CheckLibraryFor(Resolve(*launch.library, [](ExprId /*id*/) { return 0; }));
      }
    }
  }
  return status;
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
  PLIANT_ASSIGN_OR_RETURN(const int host_code, ChooseCode(program));
  const proto::Code& code = program.code(program.has_device_symbols() ? 0 : host_code);
  if (const absl::Status known = DriverFor(code).status(); !known.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(known.message(), "; compile the model again with this Pliant"));
  }
  Executable executable;
  PLIANT_ASSIGN_OR_RETURN(executable.plan, LoadPlan(file, host_code));
  Plan& plan = executable.plan;
  executable.code_level = code.level();
  executable.threads = workers->threads();
  const ral::cpu::DeviceOptions host = {std::move(workers), ToGuard(options.guard_pages)};
  PLIANT_ASSIGN_OR_RETURN(
      executable.main,
      LoadResident(file, code, plan, {options.device, host, options.library_folders},
                   options.code_cache));
  ral::Properties properties = executable.main.device->properties();
  if (executable.has_own_memory())
    executable.store = std::make_shared<DeviceStore>(executable.main.device);
  executable.guarded = properties.guarded && !executable.has_own_memory();
  executable.memory_limit =
      options.memory_limit > 0 ? options.memory_limit : properties.memory_bytes;
  if (executable.memory_limit == 0) executable.memory_limit = INT64_MAX;
  if (plan.device_symbols) {
    plan.constants[plan.device_symbols->units] = properties.units;
    plan.constants[plan.device_symbols->scratch_bytes] = properties.scratch_bytes;
    plan.constants[plan.device_symbols->has_matmul] = properties.has_matmul ? 1 : 0;
    for (const auto& [name, symbol] : plan.device_symbols->abilities)
      plan.constants[symbol] = properties.abilities[name];
  }
  executable.is_simulated = properties.is_simulated;
  if (const absl::Status found = CheckLibraries(plan.steps, *executable.main.device); !found.ok())
    executable.warning = absl::StrCat("large matmuls may be slower, because ", found.message());
  if (plan.device_symbols && host_code > 0) {
    PLIANT_ASSIGN_OR_RETURN(executable.host,
                            LoadResident(file, program.code(host_code), plan, {.host = host}));
    executable.host_guarded = executable.host.device->properties().guarded;
  }
  executable.contents = file.contents();
  return executable;
}

}  // namespace pliant::runtime
