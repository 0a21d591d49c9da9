// Executes a plan's steps.
#ifndef PLIANT_RUNTIME_CALL_CONTEXT_H_
#define PLIANT_RUNTIME_CALL_CONTEXT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/device.h"
#include "runtime/call/shape_state.h"
#include "runtime/executable.h"
#include "runtime/memory/call_memory.h"
#include "runtime/model.h"
#include "runtime/state/journal.h"
#include "runtime/state/state_call.h"

namespace pliant::runtime {

// The values of a plan's EntropySymbols.
struct Entropy {
  int64_t seed = 0;
  int64_t call_number = 0;
};

// What a call has in all of its attempts.
struct Call {
  absl::Span<const TensorView> inputs;
  std::vector<Tensor>& outputs;  // The inputs may point into these, so they are replaced last.
  const RunOptions& options;
  std::optional<Entropy> entropy;
  std::optional<StateCall> state;
  Journal journal;
  bool may_return_early = false;
  std::unique_ptr<ral::Checkpoint> checkpoint;  // Set if it has returned early
};

// All the mutable state of a call. It serves one call at a time, and keeps its memory for the next.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Create(const Executable& executable);

  // As Model::RunByPosition, but a broken assumption is an error that has its remedy.
  absl::Status Run(Call& call) {
    absl::Status status = Begin(call);
    if (status.ok()) status = memory_.LayOutArena({{&memory_, &shapes_}});
    return Finish(status.ok() ? RunSteps(executable_.plan.steps) : status);
  }

  // The parts of Run, for a batch. The batch lays out the arena. Finish follows every Begin, and is
  // told how the steps went.
  absl::Status Begin(Call& call);
  absl::Status RunStep(const Step& step);
  absl::Status Finish(absl::Status submitted);
  // From now on the steps go to the stream of `leader`, which may be this context. `member` then
  // tells this call's faults from those of the others.
  absl::Status Follow(Context& leader, size_t member);
  // Undoes that, once the leader's stream is idle. On the leader, it returns the member that has
  // met bad data, if one has.
  std::optional<size_t> StopFollowing();
  // Whether the call takes the first side.
  absl::StatusOr<bool> Takes(const Branch& step) const;
  // Runs the joint form of `kernel` on `buffers`, which have so many rows.
  absl::Status RunJoint(const Kernel& kernel, absl::Span<void* const> buffers, int64_t rows);
  // Waits for the stream, and turns a kernel's fault into an error.
  absl::Status Synchronize();
  // Fails if the call has been cancelled, or its deadline has passed.
  absl::Status CheckStop() const;

  const ShapeState& shapes() const { return shapes_; }
  CallMemory& memory() { return memory_; }
  ral::Stream& stream() { return *leader_->stream_; }

 private:
  Context(const Executable& executable, std::unique_ptr<ral::Stream> stream,
          std::unique_ptr<ral::Stream> host_stream);

  absl::Status BindCall();
  // Waits for `stream`, and turns a kernel's fault into an error.
  absl::Status WaitFor(ral::Stream& stream);
  // Whether the call may return now, since its work no longer needs the host's memory.
  bool CanReturnEarly();
  absl::Status RunSteps(const std::vector<Step>& steps);
  absl::Status RunStep(const Evaluate& step);
  absl::Status RunStep(const Kernel& kernel);
  absl::Status RunStep(const Allocate& step);
  absl::Status RunStep(const Release& step);
  absl::Status RunStep(const Copy& step);
  absl::Status RunStep(const Append& step);
  absl::Status RunStep(const Move& step);
  absl::Status RunStep(const Bind& step);
  absl::Status RunStep(const Assign& step);
  absl::Status RunStep(const Branch& step);
  absl::Status RunStep(const Loop& step);

  // These run on `buffers_`. The first also tells the profile and the trace.
  absl::Status RunTimed(const Kernel& kernel, const std::vector<Version>& versions);
  // If a library declines its call, `chosen` becomes the version that runs instead.
  absl::Status RunVersion(const Kernel& kernel, const std::vector<Version>& versions,
                          const Version*& chosen);
  bool IsInPlace(const Kernel& kernel) const;
  absl::StatusOr<void*> WorkspaceFor(const Kernel& kernel, int64_t bytes);
  absl::Status RunOnHost(const Kernel& kernel, const Version& version);
  absl::Status RunLaunch(const Kernel& kernel, const Launch& launch, const Resident& resident,
                         ral::Stream& stream);
  // What a call overwrites in place goes to the journal first, so that a failure can be undone.
  absl::Status CallLibrary(const Kernel& kernel, const proto::LibraryCall& planned,
                           const ral::Launch& launch, ral::Stream& stream);
  // Copies a part of a buffer to `scalars_`, which has room for it.
  absl::Status ReadBuffer(BufferId id, int64_t offset, int64_t bytes);
  // Sets `scalars_`. Fails if a value is undefined.
  absl::Status ReadScalars(const std::vector<ExprId>& ids, absl::string_view subject);

  const Executable& executable_;
  std::unique_ptr<ral::Stream> stream_;
  std::unique_ptr<ral::Stream> host_stream_;  // For Executable::host
  ShapeState shapes_;
  CallMemory memory_;

  // Of the call in progress.
  Call* call_ = nullptr;
  Context* leader_ = this;
  size_t member_ = 0;
  std::optional<size_t> blamed_;
  absl::Span<const TensorView> inputs_;          // With those of its state
  std::chrono::steady_clock::time_point start_;  // Set if it is traced
  bool uses_native_stream_ = false;
  std::optional<ral::StopSignal> stop_;  // Absent if nothing can stop that call
  int turns_ahead_ = 0;                  // Of loops, since the stream was last idle

  // Kept only so that a call need not allocate them.
  std::vector<void*> buffers_;
  std::vector<int64_t> buffer_bytes_;  // Empty, or parallel to `buffers_`
  std::vector<int64_t> scalars_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_CALL_CONTEXT_H_
