#include "runtime/call/context.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>
#include <utility>
#include <variant>

#include "ral/cpu/library.h"
#include "runtime/call/errors.h"
#include "runtime/call/input_binding.h"
#include "runtime/call/trace.h"
#include "runtime/plan/library_call.h"
#include "shape_analysis/integer_math.h"
#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

// How far the host may run ahead of a device. This bounds the queue, and the wait to cancel.
constexpr int kMostTurnsAhead = 64;

// Memory on the device may still be being written, so a call that is given some must follow the
// caller's work. If the caller names no stream, the driver knows the most likely one.
std::optional<void*> NativeStream(const ral::Driver& driver, absl::Span<const TensorView> inputs,
                                  const RunOptions& options) {
  if (options.stream || !driver.default_stream) return options.stream;
  const auto is_read = [](const TensorView& input) { return input.on_device && input.bytes > 0; };
  const auto is_written = [](const OutputBuffer& buffer) {
    return buffer.on_device && buffer.data != nullptr && buffer.capacity > 0;
  };
  if (std::ranges::none_of(inputs, is_read) &&
      std::ranges::none_of(options.output_buffers, is_written)) {
    return std::nullopt;
  }
  return std::bit_cast<void*>(*driver.default_stream);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Context>> Context::Create(const Executable& executable) {
  PLIANT_ASSIGN_OR_RETURN(auto stream, executable.main.device->CreateStream());
  std::unique_ptr<ral::Stream> host_stream;
  if (executable.host.device != nullptr) {
    PLIANT_ASSIGN_OR_RETURN(host_stream, executable.host.device->CreateStream());
  }
  return std::unique_ptr<Context>(
      new Context(executable, std::move(stream), std::move(host_stream)));
}

Context::Context(const Executable& executable, std::unique_ptr<ral::Stream> stream,
                 std::unique_ptr<ral::Stream> host_stream)
    : executable_(executable),
      stream_(std::move(stream)),
      host_stream_(std::move(host_stream)),
      shapes_(executable.plan),
      memory_(executable, *stream_) {}

absl::Status Context::BindCall() {
  const Plan& plan = executable_.plan;
  const RunOptions& options = call_->options;
  if (call_->state) {
    PLIANT_ASSIGN_OR_RETURN(inputs_,
                            call_->state->Complete(plan, inputs_, options.output_buffers, shapes_));
  }
  shapes_.Reset();
  if (plan.entropy) {
    shapes_.Set(plan.entropy->seed, call_->entropy->seed);
    shapes_.Set(plan.entropy->call_number, call_->entropy->call_number);
  }
  PLIANT_RETURN_IF_ERROR(BindInputs(plan, inputs_, shapes_));
  PLIANT_RETURN_IF_ERROR(CheckOutputBuffers(plan, inputs_, options.output_buffers));
  PLIANT_RETURN_IF_ERROR(
      CheckDeviceMemory(*executable_.main.device, plan.signature, inputs_, options.output_buffers));
  return shapes_.RunPrologue(options.last_position);
}

absl::Status Context::Begin(Call& call) {
  const RunOptions& options = call.options;
  call_ = &call;
  inputs_ = call.inputs;
  stop_.reset();
  if (options.cancelled != nullptr || options.deadline)
    stop_ = {options.cancelled, options.deadline};
  if (options.trace != nullptr) start_ = std::chrono::steady_clock::now();
  PLIANT_RETURN_IF_ERROR(BindCall());
  PLIANT_RETURN_IF_ERROR(CheckStop());
  if (const std::optional<void*> native =
          NativeStream(*executable_.main.driver, inputs_, options)) {
    PLIANT_RETURN_IF_ERROR(stream_->UseNative(native));
    uses_native_stream_ = true;
  }
  if (call.state) {
    PLIANT_RETURN_IF_ERROR(
        call.state->MakeRoom(executable_.plan, shapes_, memory_.budget(), executable_.store.get()));
  }
  return memory_.Begin(inputs_, options.output_buffers);
}

absl::Status Context::Follow(Context& leader, size_t member) {
  leader_ = &leader;
  member_ = member;
  blamed_.reset();
  if (leader_ == this) return absl::OkStatus();
  PLIANT_ASSIGN_OR_RETURN(const std::unique_ptr<ral::Event> begun, stream_->RecordEvent());
  return stream().WaitFor(*begun);
}

std::optional<size_t> Context::StopFollowing() {
  leader_ = this;
  member_ = 0;
  return blamed_;
}

absl::Status Context::Finish(absl::Status submitted) {
  const Plan& plan = executable_.plan;
  Staging* staging = memory_.staging();
  if (submitted.ok() && staging != nullptr) submitted = staging->DeliverOutputs();
  std::unique_ptr<ral::Checkpoint> checkpoint;
  if (submitted.ok() && CanReturnEarly()) {
    absl::StatusOr<std::unique_ptr<ral::Checkpoint>> recorded = stream_->RecordCheckpoint();
    submitted = recorded.status();
    if (recorded.ok()) checkpoint = *std::move(recorded);
  }
  // A fault came earlier in the plan than any other error, so it is the one to report.
  absl::Status status = checkpoint == nullptr ? Synchronize() : absl::OkStatus();
  status.Update(std::move(submitted));
  // Most of a device's time passes in that wait, where nothing looks at the signal.
  if (staging != nullptr) status.Update(CheckStop());
  if (std::exchange(uses_native_stream_, false)) status.Update(stream_->UseNative(std::nullopt));
  if (absl::IsResourceExhausted(status)) status = OutOfMemory(plan, shapes_.values(), status);
  // The inputs may point into the outputs, so they are traced before those are replaced.
  if (Trace* trace = call_->options.trace)
    trace->AddCall(start_, plan.signature, call_->inputs, status);
  if (status.ok()) status = memory_.TakeOutputs(shapes_, call_->outputs);
  if (checkpoint != nullptr && !status.ok()) checkpoint->event().Wait().IgnoreError();
  if (status.ok()) call_->checkpoint = std::move(checkpoint);
  turns_ahead_ = 0;
  memory_.End();
  return status;
}

bool Context::CanReturnEarly() {
  return call_->may_return_early && !call_->journal.has_logs() &&
         executable_.host.device == nullptr && memory_.staging() != nullptr &&
         !memory_.staging()->transfers().is_busy();
}

absl::Status Context::CheckStop() const {
  if (!stop_ || !stop_->Raised()) return absl::OkStatus();
  return stop_->Cancelled()
             ? absl::CancelledError("the call was cancelled")
             : absl::DeadlineExceededError("the call did not finish by its deadline");
}

absl::Status Context::WaitFor(ral::Stream& stream) {
  PLIANT_ASSIGN_OR_RETURN(const std::optional<ral::Fault> fault, stream.Synchronize());
  if (!fault) return absl::OkStatus();
  leader_->blamed_ = MemberOf(*fault);
  return KernelFaulted(*fault);
}

absl::Status Context::Synchronize() {
  absl::Status status = WaitFor(stream());
  if (leader_ != this) status.Update(WaitFor(*stream_));
  turns_ahead_ = 0;
  if (Staging* staging = memory_.staging()) staging->StreamIsIdle();
  return status;
}

absl::Status Context::ReadScalars(const std::vector<ExprId>& ids, absl::string_view subject) {
  scalars_.clear();
  for (const ExprId id : ids) {
    if (!shapes_[id]) return shapes_.NotASize(id, subject);
    scalars_.push_back(*shapes_[id]);
  }
  return absl::OkStatus();
}

absl::Status Context::RunSteps(const std::vector<Step>& steps) {
  for (const Step& step : steps) PLIANT_RETURN_IF_ERROR(RunStep(step));
  return absl::OkStatus();
}

absl::Status Context::RunStep(const Step& step) {
  return std::visit([this](const auto& action) { return RunStep(action); }, step.action);
}

absl::Status Context::RunStep(const Evaluate& step) { return shapes_.Run(step); }

absl::Status Context::RunStep(const Kernel& kernel) {
  buffers_.clear();
  buffer_bytes_.clear();
  const bool has_footprint = executable_.has_own_memory();
  for (const BufferId id : kernel.buffers) {
    if (memory_.address(id) == nullptr) return memory_.RequireBytes(id, 0, shapes_);
    buffers_.push_back(memory_.address(id));
    if (has_footprint) buffer_bytes_.push_back(memory_.bytes(id));
  }
  return RunTimed(kernel, IsInPlace(kernel) ? kernel.in_place : kernel.versions);
}

// Buffers of no bytes may have one address too.
bool Context::IsInPlace(const Kernel& kernel) const {
  return !kernel.in_place.empty() && buffers_[0] == buffers_[kernel.input_count] &&
         memory_.RequireBytes(kernel.buffers[kernel.input_count], 1, shapes_).ok();
}

absl::Status Context::RunJoint(const Kernel& kernel, absl::Span<void* const> buffers,
                               int64_t rows) {
  const JointRows& joint = *executable_.plan.joint_rows;
  if (shapes_[joint.symbol] != rows) {
    shapes_.Set(joint.symbol, rows);
    shapes_.Compute(joint.evaluate);
  }
  buffers_.assign(buffers.begin(), buffers.end());
  buffer_bytes_.clear();
  return RunTimed(kernel, kernel.joint->versions);
}

absl::Status Context::RunTimed(const Kernel& kernel, const std::vector<Version>& versions) {
  const RunOptions& options = call_->options;
  const Version* version = &shapes_.PickVersion(versions, options.force_version);
  if (!options.profile && options.trace == nullptr) return RunVersion(kernel, versions, version);

  PLIANT_RETURN_IF_ERROR(Synchronize());
  stream().TakeActivity();
  const auto start = std::chrono::steady_clock::now();
  PLIANT_RETURN_IF_ERROR(RunVersion(kernel, versions, version));
  PLIANT_RETURN_IF_ERROR(Synchronize());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  KernelProfile profile = {kernel.name,
                           kernel.kind,
                           version->name,
                           elapsed.count(),
                           shapes_[kernel.flops].value_or(0),
                           shapes_[kernel.bytes].value_or(0),
                           start};
  if (std::optional<ral::Activity> activity = stream().TakeActivity(); activity && !kernel.on_host)
    profile.simulated = std::make_shared<const ral::Activity>(*std::move(activity));
  if (options.profile) options.profile(profile);
  if (options.trace != nullptr) options.trace->AddKernel(profile);
  return absl::OkStatus();
}

absl::StatusOr<void*> Context::WorkspaceFor(const Kernel& kernel, int64_t bytes) {
  if (!IsInPlace(kernel)) return memory_.Workspace(bytes);
  PLIANT_ASSIGN_OR_RETURN(const UndoLog log,
                          memory_.NewUndoLog(kernel.buffers[kernel.input_count], bytes, stream()));
  call_->journal.Keep(log);
  return log.workspace.data();
}

absl::Status Context::RunVersion(const Kernel& kernel, const std::vector<Version>& versions,
                                 const Version*& chosen) {
  const Version& version = *chosen;
  buffers_.resize(kernel.buffers.size());
  if (!shapes_.IsSize(version.workspace_bytes)) {
    return shapes_.NotASize(version.workspace_bytes, kernel.subject);
  }
  if (kernel.on_host) return RunOnHost(kernel, version);
  PLIANT_ASSIGN_OR_RETURN(void* workspace, WorkspaceFor(kernel, *shapes_[version.workspace_bytes]));
  buffers_.push_back(workspace);
  if (!buffer_bytes_.empty()) {
    buffer_bytes_.resize(buffers_.size());
    buffer_bytes_.back() = *shapes_[version.workspace_bytes];
  }
  for (const Launch& launch : version.launches) {
    const absl::Status status = RunLaunch(kernel, launch, executable_.main, stream());
    // A library may have no algorithm for these sizes, or no room for its workspace.
    const bool declined =
        launch.library && (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status));
    if (declined && &version != &versions.back()) {
      chosen = &shapes_.VersionAfter(versions, version);
      return RunVersion(kernel, versions, chosen);
    }
    PLIANT_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Context::RunOnHost(const Kernel& kernel, const Version& version) {
  // Its operands are on their way, and are meaningless if the device has met bad data.
  PLIANT_RETURN_IF_ERROR(Synchronize());
  buffer_bytes_.clear();
  for (size_t i = 0; i < kernel.buffers.size(); ++i) {
    const PlannedBuffer& buffer = executable_.plan.buffers[kernel.buffers[i]];
    if (buffer.kind != BufferKind::kWeight) continue;
    buffers_[i] = executable_.host.weights[buffer.index]->address();
  }
  PLIANT_ASSIGN_OR_RETURN(void* workspace,
                          memory_.staging()->HostWorkspace(*shapes_[version.workspace_bytes]));
  buffers_.push_back(workspace);
  absl::Status submitted;
  for (const Launch& launch : version.launches) {
    if (submitted.ok()) submitted = RunLaunch(kernel, launch, executable_.host, *host_stream_);
  }
  PLIANT_RETURN_IF_ERROR(WaitFor(*host_stream_));
  return submitted;
}

absl::Status Context::RunLaunch(const Kernel& kernel, const Launch& launch,
                                const Resident& resident, ral::Stream& stream) {
  // An empty launch reads nothing else, since its other sizes may well divide by zero.
  if (shapes_[launch.work] == 0) return absl::OkStatus();
  for (const ExprId size : {launch.work, launch.scratch_bytes}) {
    if (!shapes_.IsSize(size)) return shapes_.NotASize(size, kernel.subject);
  }
  // Another device's scratch is on its chip.
  if (resident.driver->shares_host_memory) {
    PLIANT_RETURN_IF_ERROR(memory_.CountScratch(*shapes_[launch.scratch_bytes]));
  }
  PLIANT_RETURN_IF_ERROR(ReadScalars(launch.scalars, kernel.subject));
  const ral::Launch arguments = {
      .buffers = buffers_,
      .scalars = scalars_,
      .work = *shapes_[launch.work],
      .item_cost = shapes_[launch.item_cost].value_or(std::numeric_limits<int64_t>::max()),
      .scratch_bytes = *shapes_[launch.scratch_bytes],
      .tag = TagOf(kernel, member_),
      .stop = stop_ ? &*stop_ : nullptr,
      .block_threads = launch.block_threads,
      .may_hold = true,
      .footprint = {buffer_bytes_, kernel.input_count, !kernel.faults.empty()}};
  PLIANT_RETURN_IF_ERROR(
      launch.library ? CallLibrary(kernel, *launch.library, arguments, stream)
                     : stream.LaunchKernel(resident.module->function(launch.function), arguments));
  // The launch may have been cut short, and then nothing may read what it wrote.
  return CheckStop();
}

absl::Status Context::CallLibrary(const Kernel& kernel, const proto::LibraryCall& planned,
                                  const ral::Launch& launch, ral::Stream& stream) {
  absl::Status status;
  const ral::LibraryCall call = Resolve(planned, [&](ExprId id) {
    if (!shapes_[id]) status.Update(shapes_.NotASize(id, kernel.subject));
    return shapes_[id].value_or(0);
  });
  PLIANT_RETURN_IF_ERROR(status);
  // Beside a device, the host's kernels work on copies.
  if (!executable_.has_own_memory()) {
    ral::cpu::ForEachOverwrite(call, launch, [&](std::byte* address, int64_t bytes) {
      call_->journal.Save(address, bytes);
    });
  }
  return stream.CallLibrary(call, launch);
}

absl::Status Context::RunStep(const Allocate& step) {
  if (!shapes_.IsSize(step.bytes)) return shapes_.NotASize(step.bytes, "a tensor");
  if (step.in_place || step.length) {
    const Plan& plan = executable_.plan;
    const Carry& carry = plan.carries[*plan.outputs[plan.buffers[step.buffer].index].carry];
    const bool is_kept = call_->state && call_->state->Keeps(carry);
    if (is_kept && step.length)
      call_->state->NoteLength(carry.output, shapes_[*step.length].value_or(0));
    if (step.in_place) {
      PLIANT_ASSIGN_OR_RETURN(const bool is_done,
                              memory_.AllocateInPlace(carry, *shapes_[step.bytes], is_kept));
      if (is_done) return absl::OkStatus();
    }
  }
  if (call_->state) {
    PLIANT_ASSIGN_OR_RETURN(
        const bool is_done,
        memory_.AllocateInState(step.buffer, *shapes_[step.bytes], *call_->state));
    if (is_done) return absl::OkStatus();
  }
  return memory_.Allocate(step.buffer, *shapes_[step.bytes]);
}

absl::Status Context::RunStep(const Release& step) {
  memory_.Release(step.buffer);
  return absl::OkStatus();
}

absl::Status Context::RunStep(const Copy& step) {
  if (!shapes_.IsSize(step.bytes)) return shapes_.NotASize(step.bytes, "a tensor");
  const int64_t bytes = *shapes_[step.bytes];
  PLIANT_RETURN_IF_ERROR(memory_.RequireBytes(step.from, bytes, shapes_));
  if (step.to_offset && !shapes_.IsSize(*step.to_offset)) {
    return shapes_.NotASize(*step.to_offset, "a tensor");
  }
  const int64_t offset = step.to_offset ? *shapes_[*step.to_offset] : 0;
  const int64_t end = shape::CheckedAdd(offset, bytes).value_or(INT64_MAX);
  PLIANT_RETURN_IF_ERROR(memory_.RequireBytes(step.to, end, shapes_));
  return stream().Copy(step.kind, memory_.address(step.to) + offset, memory_.address(step.from),
                       bytes);
}

absl::Status Context::RunStep(const Append& step) {
  if (!shapes_.IsSize(step.bytes)) return shapes_.NotASize(step.bytes, "a tensor");
  PLIANT_RETURN_IF_ERROR(memory_.RequireBytes(step.from, *shapes_[step.bytes], shapes_));
  return memory_.Append(step.from, step.to, *shapes_[step.bytes], stream());
}

absl::Status Context::RunStep(const Move& step) {
  memory_.Move(step.from, step.to);
  return absl::OkStatus();
}

absl::Status Context::ReadBuffer(BufferId id, int64_t offset, int64_t bytes) {
  // An input that the caller has on the host needs no wait for the device.
  if (const PlannedBuffer& buffer = executable_.plan.buffers[id];
      buffer.kind == BufferKind::kInput) {
    const TensorView& input = inputs_[buffer.index];
    if (!input.on_device && input.data != nullptr) {
      std::copy_n(static_cast<const std::byte*>(input.data) + offset, bytes,
                  reinterpret_cast<std::byte*>(scalars_.data()));
      return absl::OkStatus();
    }
  }
  // The copy goes to this call's own stream.
  if (leader_ != this) PLIANT_RETURN_IF_ERROR(Synchronize());
  const std::byte* from = memory_.address(id) + offset;
  Staging* staging = memory_.staging();
  PLIANT_RETURN_IF_ERROR(
      staging != nullptr
          ? staging->transfers().Download(scalars_.data(), from, bytes)
          : stream_->Copy(ral::CopyKind::kDeviceToHost, scalars_.data(), from, bytes));
  return Synchronize();
}

absl::Status Context::RunStep(const Bind& step) {
  const auto bytes = static_cast<int64_t>(step.symbols.size() * sizeof(int64_t));
  if (step.offset && !shapes_.IsSize(*step.offset))
    return shapes_.NotASize(*step.offset, "a tensor");
  const int64_t offset = step.offset ? *shapes_[*step.offset] : 0;
  PLIANT_RETURN_IF_ERROR(memory_.RequireBytes(
      step.buffer, shape::CheckedAdd(offset, bytes).value_or(INT64_MAX), shapes_));
  scalars_.resize(step.symbols.size());
  PLIANT_RETURN_IF_ERROR(ReadBuffer(step.buffer, offset, bytes));
  for (size_t i = 0; i < step.limits.size(); ++i) {
    if (scalars_[i] > shapes_[step.limits[i]]) return MalformedPlan("a size is past its limit");
  }
  for (size_t i = 0; i < scalars_.size(); ++i) shapes_.Set(step.symbols[i], scalars_[i]);
  return absl::OkStatus();
}

absl::Status Context::RunStep(const Assign& step) {
  PLIANT_RETURN_IF_ERROR(ReadScalars(step.values, "a branch or loop"));
  for (size_t i = 0; i < scalars_.size(); ++i) shapes_.Set(step.symbols[i], scalars_[i]);
  return absl::OkStatus();
}

absl::StatusOr<bool> Context::Takes(const Branch& step) const {
  if (!shapes_[step.condition]) return shapes_.NotASize(step.condition, "a branch's condition");
  return shapes_.Holds(step.condition);
}

absl::Status Context::RunStep(const Branch& step) {
  PLIANT_ASSIGN_OR_RETURN(const bool takes_first, Takes(step));
  return RunSteps(takes_first ? step.then_steps : step.else_steps);
}

absl::Status Context::RunStep(const Loop& step) {
  if (!shapes_[step.condition]) return shapes_.NotASize(step.condition, "a loop's condition");
  while (shapes_.Holds(step.condition)) {
    PLIANT_RETURN_IF_ERROR(RunSteps(step.steps));
    stream().Flush();  // Or the length of a segment would depend on the number of turns.
    // A long loop should not outlast a fault, or its caller's patience.
    if (!executable_.has_own_memory() || ++turns_ahead_ == kMostTurnsAhead) {
      PLIANT_RETURN_IF_ERROR(Synchronize());
    }
    PLIANT_RETURN_IF_ERROR(CheckStop());
  }
  return absl::OkStatus();
}

}  // namespace pliant::runtime
