#include "ral/cuda/queue.h"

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

Queue::Queue(Queues& all, Handle own)
    : all_(all), context_(all.context()), driver_(context_.driver()), own_(own), stream_(own) {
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
  context_.Call(driver_.cuStreamDestroy_v2, own_).IgnoreError();
}

absl::Status Queue::Submit(absl::FunctionRef<absl::Status(Handle stream)> submit) {
  const Context::Scope scope(context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
  {
    const std::scoped_lock lock(mutex_);
    is_busy_ = true;
  }
  return submit(stream_);
}

absl::Status Queue::Wait() {
  const Context::Scope scope(context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
  const absl::Status status = driver_.Call(driver_.cuStreamSynchronize, stream_);
  const std::scoped_lock lock(mutex_);
  is_busy_ = false;
  return status;
}

Handle Queue::MarkEnd() {
  const std::scoped_lock lock(mutex_);
  if (!is_busy_) return nullptr;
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
  PLIANT_RETURN_IF_ERROR(driver_.home.Check());
  if (stream) PLIANT_RETURN_IF_ERROR(CheckUsable(*stream));
  // This handle means another stream in each thread, and any thread may call MarkEnd.
  const bool is_per_thread = stream && AddressOf(*stream) == kPerThreadStream;
  {
    const std::scoped_lock lock(mutex_);
    stream_ = is_per_thread ? own_ : stream.value_or(own_);
  }
  return is_per_thread ? Follow(*stream) : absl::OkStatus();
}

absl::Status Queue::CheckUsable(Handle callers) const {
  const Context::Scope scope(context_);
  PLIANT_RETURN_IF_ERROR(scope.status());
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
        "the stream is being captured into a CUDA graph, but a call waits for its results; make "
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

absl::Status Queue::Follow(Handle callers) {
  return Submit([&](Handle stream) {
    Handle event = nullptr;
    PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuEventCreate, &event, kNoTiming));
    const absl::Cleanup destroy = [&] { driver_.cuEventDestroy_v2(event); };
    PLIANT_RETURN_IF_ERROR(driver_.Call(driver_.cuEventRecord, event, callers));
    return driver_.Call(driver_.cuStreamWaitEvent, stream, event, 0);
  });
}

}  // namespace pliant::ral::cuda
