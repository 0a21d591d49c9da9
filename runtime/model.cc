#include "runtime/model.h"

#include <sys/random.h>

#include <deque>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/file.h"
#include "ral/cpu/affinity.h"
#include "ral/cpu/fork_safety.h"
#include "ral/cpu/host.h"
#include "ral/cpu/workers.h"
#include "runtime/call/batch.h"
#include "runtime/call/completion.h"
#include "runtime/call/context.h"
#include "runtime/call/errors.h"
#include "runtime/call/input_binding.h"
#include "runtime/executable.h"
#include "runtime/fallbacks.h"
#include "shape_analysis/status.h"

namespace pliant {
namespace {

// The bytes that each further context of a batch may keep for the next.
constexpr size_t kMostKeptByMember = 2 << 20;

proto::ReadOptions ToReadOptions(const LoadOptions& options) {
  return {options.copy_file.value_or(true), options.verify_weights,
          options.workers ? options.workers->threads() : ral::cpu::ThreadCount(options.threads),
          static_cast<size_t>(ral::cpu::MemoryBytes())};
}

}  // namespace

absl::StatusOr<std::shared_ptr<ral::cpu::Workers>> StartWorkers(int threads, bool are_lent) {
  if (threads < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use ", threads, " threads; ask for 1 or more, or 0 for the default"));
  }
  using enum ral::cpu::ThreadPool::Staff;
  return std::make_shared<ral::cpu::Workers>(ral::cpu::ThreadCount(threads),
                                             are_lent ? kGuests : kWorkers);
}

struct Model::Loaded {
  Loaded(runtime::Executable loaded, const LoadOptions& options)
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

  absl::Status Run(absl::Span<runtime::Call* const> calls, size_t& failed) {
    absl::InlinedVector<std::unique_ptr<runtime::Context>, 1> contexts(calls.size());
    for (std::unique_ptr<runtime::Context>& context : contexts) {
      PLIANT_ASSIGN_OR_RETURN(context, TakeContext());
    }
    absl::Status status = calls.size() == 1
                              ? contexts[0]->Run(*calls[0])
                              : runtime::RunBatch(executable, contexts, calls, failed);
    // Each place in a batch gets a long prompt in time, so only the first may stay large.
    const auto size = [](const auto& context) { return context->memory().kept_bytes(); };
    std::iter_swap(contexts.begin(), std::ranges::max_element(contexts, {}, size));
    const auto end = std::remove_if(contexts.begin() + 1, contexts.end(), [&](const auto& context) {
      return size(context) > kMostKeptByMember;
    });
    contexts.erase(end, contexts.end());
    const std::scoped_lock lock(mutex);
    std::move(contexts.rbegin(), contexts.rend(), std::back_inserter(idle));
    return status;
  }

  // The one used last, whose arena is the likeliest to be in the cache; or a new one.
  absl::StatusOr<std::unique_ptr<runtime::Context>> TakeContext() {
    if (const std::scoped_lock lock(mutex); !idle.empty()) {
      std::unique_ptr<runtime::Context> context = std::move(idle.back());
      idle.pop_back();
      return context;
    }
    return runtime::Context::Create(executable);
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
  return std::unique_ptr<Model>(new Model(std::make_unique<Loaded>(std::move(executable), shared)));
}

Model::Model(std::unique_ptr<Loaded> loaded) : loaded_(std::move(loaded)) {}
Model::~Model() = default;

absl::Status Model::Save(const std::string& path) const {
  // That would most likely be the model that it was compiled from.
  if (absl::EndsWithIgnoreCase(path, ".onnx")) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a compiled model named *.onnx would never be loaded; name '", path, "' *.pliant"));
  }
  return proto::WriteAgain(*loaded_->executable.contents, path);
}

absl::StatusOr<std::string> Model::Serialize() const {
  return proto::SerializeAgain(*loaded_->executable.contents);
}

const runtime::Plan& Model::plan() const { return loaded_->executable.plan; }
const Signature& Model::signature() const { return loaded_->executable.plan.signature; }
int Model::threads() const { return loaded_->executable.threads; }
int64_t Model::memory_limit() const { return loaded_->executable.memory_limit; }
bool Model::is_simulated() const { return loaded_->executable.is_simulated; }
const std::string& Model::code_level() const { return loaded_->executable.code_level; }
const std::string& Model::warning() const { return loaded_->executable.warning; }

absl::Status Model::WithRightVersion(absl::FunctionRef<absl::Status(const Model&)> attempt,
                                     const RunOptions& options) const {
  absl::Status status = attempt(*this);
  if (status.ok()) return status;
  if (!loaded_->fallbacks) return runtime::WithAdvice(status);
  return loaded_->fallbacks->Retry(std::move(status), attempt,
                                   {options.cancelled, options.deadline});
}

absl::Status Model::Attempt(const Model& version, absl::Span<runtime::Call* const> calls,
                            size_t& failed) const {
  for (runtime::Call* call : calls) {
    // Each attempt draws the same numbers, since they may decide which version is right.
    if (call->entropy || !version.plan().entropy) continue;
    PLIANT_ASSIGN_OR_RETURN(call->entropy, loaded_->EntropyFor(call->options));
  }
  absl::Status status = version.loaded_->Run(calls, failed);
  if (status.ok()) return status;
  for (runtime::Call* call : calls) call->journal.RollBack();
  return status;
}

// A call that needs another version of the model leaves the batch, and runs by itself.
absl::Status Model::RunRightVersions(absl::Span<runtime::Call* const> calls) const {
  std::vector<runtime::Call*> together(calls.begin(), calls.end());
  const auto blame = [&](const runtime::Call* call, const absl::Status& status) {
    if (status.ok() || calls.size() == 1) return status;
    const auto position = std::ranges::find(calls, call) - calls.begin();
    return absl::Status(status.code(),
                        absl::StrCat("call ", position, " of the batch: ", status.message()));
  };
  while (!together.empty()) {
    size_t failed = 0;
    if (together.size() > 1) {
      const absl::Status status = Attempt(*this, together, failed);
      if (!runtime::RemedyOf(status)) return blame(together[failed], status);
    }
    runtime::Call* const call = together[failed];
    together.erase(together.begin() + failed);
    const auto attempt = [&](const Model& version) { return Attempt(version, {call}, failed); };
    PLIANT_RETURN_IF_ERROR(blame(call, WithRightVersion(attempt, call->options)));
  }
  return absl::OkStatus();
}

absl::Status Model::RunTogether(absl::Span<const BatchMember> members) const {
  std::vector<std::vector<Tensor>> results(members.size());
  std::deque<runtime::Call> calls;
  std::vector<runtime::Call*> pointers;
  for (const BatchMember& member : members) {
    runtime::Call& call =
        calls.emplace_back(runtime::Call{member.inputs, results[pointers.size()], member.options});
    State* const state = member.options.state;
    const auto has_it = [&](const runtime::Call* other) { return other->options.state == state; };
    if (state != nullptr) {
      if (std::ranges::any_of(pointers, has_it))
        return absl::InvalidArgumentError("two calls of the batch have the same state");
      PLIANT_ASSIGN_OR_RETURN(call.state, runtime::StateCall::Begin(*this, *state));
    }
    pointers.push_back(&call);
  }
  PLIANT_RETURN_IF_ERROR(runtime::CheckApart(signature(), members));
  if (absl::Status status = RunRightVersions(pointers); !status.ok()) {
    for (runtime::Call& call : calls) call.journal.RollBack();
    return status;
  }
  for (size_t i = 0; i < members.size(); ++i) {
    if (calls[i].state) calls[i].state->Commit(results[i]);
    *members[i].outputs = std::move(results[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Model::Run(absl::Span<const NamedInput> inputs,
                                               const RunOptions& options) const {
  std::vector<TensorView> ordered;
  std::vector<Tensor> outputs;
  PLIANT_RETURN_IF_ERROR(runtime::OrderInputs(signature(), inputs, ordered));
  PLIANT_RETURN_IF_ERROR(RunByPosition(ordered, outputs, options));
  return outputs;
}

absl::Status Model::RunByPosition(absl::Span<const TensorView> inputs, std::vector<Tensor>& outputs,
                                  const RunOptions& options) const {
  if (options.state != nullptr) return RunTogether({{inputs, &outputs, options}});
  runtime::Call call = {inputs, outputs, options};
  size_t failed = 0;
  return WithRightVersion([&](const Model& version) { return Attempt(version, {&call}, failed); },
                          options);
}

absl::StatusOr<std::unique_ptr<Completion>> Model::Submit(absl::Span<const TensorView> inputs,
                                                          std::vector<Tensor>& outputs,
                                                          const RunOptions& options) const {
  std::unique_ptr<Completion> completion;
  if (options.state != nullptr) {
    PLIANT_RETURN_IF_ERROR(RunByPosition(inputs, outputs, options));
    return completion;
  }
  runtime::Call call = {
      .inputs = inputs, .outputs = outputs, .options = options, .may_return_early = true};
  const auto attempt = [&](const Model& version) {
    size_t failed = 0;
    const absl::Status status = Attempt(version, {&call}, failed);
    if (call.checkpoint != nullptr) {
      completion = std::make_unique<Completion>(version.loaded_, std::move(call.checkpoint));
    }
    return status;
  };
  PLIANT_RETURN_IF_ERROR(WithRightVersion(attempt, options));
  return completion;
}

}  // namespace pliant
