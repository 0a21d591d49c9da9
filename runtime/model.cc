#include "runtime/model.h"

#include <sys/random.h>

#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/file.h"
#include "ral/cpu/affinity.h"
#include "ral/cpu/fork_safety.h"
#include "ral/cpu/workers.h"
#include "runtime/call_errors.h"
#include "runtime/context.h"
#include "runtime/executable.h"
#include "runtime/fallbacks.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

proto::ReadOptions ToReadOptions(const LoadOptions& options) {
  return {options.copy_file.value_or(true), options.verify_weights,
          options.workers ? options.workers->threads() : ral::cpu::ThreadCount(options.threads),
          static_cast<size_t>(ral::cpu::MemoryBytes())};
}

}  // namespace

absl::StatusOr<std::shared_ptr<ral::cpu::Workers>> StartWorkers(int threads) {
  if (threads < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use ", threads, " threads; ask for 1 or more, or 0 for the default"));
  }
  return std::make_shared<ral::cpu::Workers>(ral::cpu::ThreadCount(threads));
}

struct Model::State {
  State(runtime::Executable loaded, const LoadOptions& options)
      : executable(std::move(loaded)), seed(options.seed) {
    if (options.recompile) fallbacks.emplace(options);
  }

  // The kernel gives a fresh seed, so a forked child does not repeat its parent's.
  absl::StatusOr<runtime::Entropy> EntropyFor(const RunOptions& options) {
    const std::optional<uint64_t> given = options.seed ? options.seed : seed;
    if (given) return runtime::Entropy{.seed = static_cast<int64_t>(*given)};
    runtime::Entropy fresh = {.call_number = random_calls++};
    if (getentropy(&fresh.seed, sizeof(fresh.seed)) == 0) return fresh;
    return absl::UnavailableError("the system gives no random numbers; give the model a seed");
  }

  template <typename Inputs>
  absl::Status Run(Inputs inputs, std::vector<Tensor>& outputs, const RunOptions& options,
                   runtime::Entropy entropy) {
    std::unique_ptr<runtime::Context> context = TakeIdleContext();
    if (context == nullptr) {
      PLIANT_ASSIGN_OR_RETURN(context, runtime::Context::Create(executable));
    }
    context->set_entropy(entropy);
    absl::Status status = context->Run(inputs, outputs, options);
    const std::scoped_lock lock(mutex);
    idle.push_back(std::move(context));
    return status;
  }

  // The one used last, whose arena is the likeliest to be in the cache. Null if all are busy.
  std::unique_ptr<runtime::Context> TakeIdleContext() {
    const std::scoped_lock lock(mutex);
    if (idle.empty()) return nullptr;
    std::unique_ptr<runtime::Context> context = std::move(idle.back());
    idle.pop_back();
    return context;
  }

  const runtime::Executable executable;
  const std::optional<uint64_t> seed;
  std::atomic<int64_t> random_calls = 0;
  std::optional<runtime::Fallbacks> fallbacks;
  std::mutex& mutex = ral::cpu::PickForkSafeMutex();
  std::vector<std::unique_ptr<runtime::Context>> idle;
};

absl::StatusOr<std::unique_ptr<Model>> Model::Load(const std::string& path,
                                                   const LoadOptions& options) {
  const ral::cpu::ScopedProcessAffinity affinity_of_checksum_threads;
  PLIANT_ASSIGN_OR_RETURN(const proto::VerifiedFile file,
                          proto::VerifiedFile::Open(path, ToReadOptions(options)));
  return LoadVerified(file, options);
}

absl::StatusOr<std::unique_ptr<Model>> Model::LoadFromBytes(
    absl::string_view bytes, const LoadOptions& options,
    std::optional<absl::string_view> side_file) {
  const ral::cpu::ScopedProcessAffinity affinity_of_checksum_threads;
  PLIANT_ASSIGN_OR_RETURN(const proto::VerifiedFile file,
                          proto::VerifiedFile::FromBytes(bytes, ToReadOptions(options), side_file));
  return LoadVerified(file, options);
}

absl::StatusOr<std::unique_ptr<Model>> Model::LoadVerified(const proto::VerifiedFile& file,
                                                           const LoadOptions& options) {
  LoadOptions shared = options;
  // All of a model's versions use the same threads.
  if (options.recompile && options.workers == nullptr) {
    PLIANT_ASSIGN_OR_RETURN(shared.workers, StartWorkers(std::exchange(shared.threads, 0)));
  }
  PLIANT_ASSIGN_OR_RETURN(runtime::Executable executable, runtime::LoadExecutable(file, shared));
  return std::unique_ptr<Model>(new Model(std::make_unique<State>(std::move(executable), shared)));
}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::~Model() = default;

absl::Status Model::Save(const std::string& path) const {
  // That would most likely be the model that it was compiled from.
  if (absl::EndsWithIgnoreCase(path, ".onnx")) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a compiled model named *.onnx would never be loaded; name '", path, "' *.pliant"));
  }
  return proto::WriteAgain(*state_->executable.contents, path);
}

const runtime::Plan& Model::plan() const { return state_->executable.plan; }
const Signature& Model::signature() const { return state_->executable.plan.signature; }
int Model::threads() const { return state_->executable.threads; }
int64_t Model::memory_limit() const { return state_->executable.memory_limit; }
const std::string& Model::code_level() const { return state_->executable.code_level; }

absl::Status Model::WithRightVersion(absl::FunctionRef<absl::Status(const Model&)> attempt,
                                     const RunOptions& options) const {
  absl::Status status = attempt(*this);
  if (status.ok()) return status;
  if (!state_->fallbacks) return runtime::WithAdvice(status);
  return state_->fallbacks->Retry(std::move(status), attempt,
                                  {options.cancelled, options.deadline});
}

template <typename Inputs>
absl::Status Model::RunRightVersion(Inputs inputs, std::vector<Tensor>& outputs,
                                    const RunOptions& options) const {
  // Each attempt draws the same numbers, since they may decide which version is right.
  std::optional<runtime::Entropy> entropy;
  const auto attempt = [&](const Model& version) -> absl::Status {
    if (!entropy && version.plan().entropy) {
      PLIANT_ASSIGN_OR_RETURN(entropy, state_->EntropyFor(options));
    }
    return version.state_->Run(inputs, outputs, options, entropy.value_or(runtime::Entropy()));
  };
  return WithRightVersion(attempt, options);
}

absl::StatusOr<std::vector<Tensor>> Model::Run(absl::Span<const NamedInput> inputs,
                                               const RunOptions& options) const {
  std::vector<Tensor> outputs;
  PLIANT_RETURN_IF_ERROR(RunRightVersion(inputs, outputs, options));
  return outputs;
}

absl::Status Model::RunByPosition(absl::Span<const TensorView> inputs, std::vector<Tensor>& outputs,
                                  const RunOptions& options) const {
  return RunRightVersion(inputs, outputs, options);
}

}  // namespace pliant
