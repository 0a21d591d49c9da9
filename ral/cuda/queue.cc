#include "ral/cuda/queue.h"

#include <bit>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cuda {

void Queues::WaitForAll() {
  std::vector<Handle> events;
  {
    const std::scoped_lock lock(mutex_);
    for (Queue* queue : queues_) {
      if (Handle event = queue->MarkEnd()) events.push_back(event);
    }
  }
  for (Handle event : events) {
    context_.driver().cuEventSynchronize(event);
    context_.driver().cuEventDestroy_v2(event);
  }
}

void Queues::Unload(Handle module) {
  const Context::Scope scope(context_);
  if (!scope.status().ok()) return;
  WaitForAll();
  {
    const std::scoped_lock lock(mutex_);
    for (Queue* queue : queues_) {
      const std::scoped_lock queue_lock(queue->mutex_);
      queue->segments_.DestroyGraphs();
    }
  }
  context_.driver().cuModuleUnload(module);
}

Queue::Queue(Queues& all, Handle own)
    : all_(all),
      context_(all.context()),
      driver_(context_.driver()),
      own_(own),
      stream_(own),
      segments_(driver_) {
  const std::scoped_lock lock(all_.mutex_);
  all_.queues_.push_back(this);
}

Queue::~Queue() {
  // In the child of a fork, a thread that is gone may hold the locks.
  if (!driver_.home.IsCurrent()) return;
  if (is_busy_) Wait().IgnoreError();
  {
    const std::scoped_lock lock(all_.mutex_);
    std::erase(all_.queues_, this);
  }
  const Context::Scope scope(context_);
  segments_.DestroyGraphs();
  driver_.cuStreamDestroy_v2(own_);
}

absl::Status Queue::Launch(Handle function, const gpu::Grid& grid) {
  if (!grid.may_hold) {
    return Submit([&](Handle stream) {
      const std::scoped_lock lock(mutex_);
      segments_.Add(function, grid);
      return segments_.Flush(stream);
    });
  }
  PLIANT_RETURN_IF_ERROR(driver_.home.Check());
  {
    const std::scoped_lock lock(mutex_);
    PLIANT_RETURN_IF_ERROR(refusal_);
    is_busy_ = true;
    segments_.Add(function, grid);
    if (segments_.held() < Segments::kLongest) return absl::OkStatus();
  }
  Flush();
  return absl::OkStatus();
}

void Queue::Flush() {
  const Context::Scope scope(context_);
  if (!scope.status().ok()) return;  // The next wait fails in the same way.
  const std::scoped_lock lock(mutex_);
  refusal_.Update(segments_.Flush(stream_));
}

absl::Status Queue::Submit(absl::FunctionRef<absl::Status(Handle stream)> submit) {
  const Context::Scope scope(context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
  {
    const std::scoped_lock lock(mutex_);
    // What follows a launch that was lost would use memory that it never wrote.
    refusal_.Update(segments_.Flush(stream_));
    PLIANT_RETURN_IF_ERROR(refusal_);
    is_busy_ = true;
  }
  return submit(stream_);
}

absl::Status Queue::Wait() {
  const Context::Scope scope(context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
  std::unique_lock lock(mutex_);
  refusal_.Update(segments_.Flush(stream_));
  lock.unlock();
  absl::Status status = driver_.Call(driver_.cuStreamSynchronize, stream_);
  lock.lock();
  is_busy_ = false;
  status.Update(std::exchange(refusal_, absl::OkStatus()));
  return status;
}

Handle Queue::MarkEnd() {
  const std::scoped_lock lock(mutex_);
  if (!is_busy_) return nullptr;
  refusal_.Update(segments_.Interrupt(stream_));
  Handle event = nullptr;
  if (driver_.cuEventCreate(&event, kNoTiming) == 0) {
    if (driver_.cuEventRecord(event, stream_) == 0) return event;
    driver_.cuEventDestroy_v2(event);
  }
  // This holds up the queue's own thread too, so it is only the last resort.
  driver_.cuStreamSynchronize(stream_);
  return nullptr;
}

absl::Status Queue::UseNative(std::optional<Handle> stream) {
  const Context::Scope scope(context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
  if (stream) PLIANT_RETURN_IF_ERROR(CheckUsable(*stream));
  const std::scoped_lock lock(mutex_);
  refusal_.Update(segments_.Flush(stream_));
  // This handle means another stream in each thread, and any thread may call MarkEnd. So the work
  // goes to `own_`, between two events.
  const auto per_thread = std::bit_cast<Handle>(kPerThreadStream);
  Handle next = stream == per_thread ? own_ : stream.value_or(own_);
  absl::Status status;
  if (is_busy_ && is_for_per_thread_) status.Update(Order(own_, per_thread));
  if (is_busy_ && next != stream_) status.Update(Order(stream_, next));
  if (stream == per_thread) status.Update(Order(per_thread, own_));
  if (!status.ok()) driver_.cuStreamSynchronize(stream_);  // Nothing else will wait for it.
  stream_ = status.ok() ? next : own_;
  is_for_per_thread_ = status.ok() && stream == per_thread;
  return status;
}

absl::Status Queue::CheckUsable(Handle callers) const {
  // Of all the questions about a stream, only this one is sure to leave a capture unharmed.
  int capture = kNotCapturing;
  const int result = driver_.cuStreamIsCapturing(callers, &capture);
  if (result == kCaptureImplicit) {
    return absl::FailedPreconditionError(
        "the default stream cannot be used while a blocking stream is being captured into a CUDA "
        "graph; give the call a stream that is not being captured");
  }
  if (result == 0 && capture != kNotCapturing) {
    return absl::FailedPreconditionError(
        "the stream is being captured into a CUDA graph, but a call cannot be captured; make "
        "the call outside the capture, or on another stream");
  }
  Handle owner = nullptr;
  PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuStreamGetCtx, callers, &owner));
  if (owner != context_.handle()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the stream is not in the primary context of CUDA device ", context_.device()));
  }
  return driver_.Check(driver_.cuStreamIsCapturing.name, result);
}

absl::Status Queue::Order(Handle earlier, Handle later) const {
  Handle event = nullptr;
  PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuEventCreate, &event, kNoTiming));
  const absl::Cleanup destroy = [&] { driver_.cuEventDestroy_v2(event); };
  PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuEventRecord, event, earlier));
  return driver_.Call(driver_.cuStreamWaitEvent, later, event, 0);
}

}  // namespace pliant::ral::cuda
