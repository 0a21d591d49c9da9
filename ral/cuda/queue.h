// The driver's stream behind a ral::Stream, and how memory is freed without waiting for work that
// is not Pliant's.
//
// The driver does not promise that a free waits for the work that uses the memory. Waiting for the
// whole context is no answer, because that is illegal while any library captures a graph. So a
// device knows its queues, and a free waits for an event at the end of each one that has work.
#ifndef PLIANT_RAL_CUDA_QUEUE_H_
#define PLIANT_RAL_CUDA_QUEUE_H_

#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ral/cuda/context.h"
#include "ral/cuda/segments.h"

namespace pliant::ral::cuda {

class Queue;

// All the queues of one device. Thread-safe.
class Queues {
 public:
  explicit Queues(const Context& context) : context_(context) {}

  const Context& context() const { return context_; }

  // Frees what the work that has been submitted to any of them may be using.
  template <typename Object>
  void FreeWhenIdle(const gpu::Entry<int(Object)>& free, Object object) {
    const Context::Scope scope(context_);
    if (!scope.status().ok()) return;
    WaitForAll();
    free(object);
  }

  // The same for a module. It destroys the graphs too, since they may name its functions.
  void Unload(Handle module);

 private:
  friend class Queue;

  // It ignores errors. They are sticky, so a stream will report them.
  void WaitForAll();

  const Context& context_;
  std::mutex mutex_;  // Is taken before that of any queue.
  std::vector<Queue*> queues_;
};

// One thread at a time may use a queue, although another may be freeing something meanwhile.
class Queue {
 public:
  // Takes over `own`, a stream of the driver's.
  Queue(Queues& all, Handle own);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  // Calls `submit` with the driver's stream, while the context is current. It may use this queue.
  // The launches that are held go first.
  absl::Status Submit(absl::FunctionRef<absl::Status(Handle stream)> submit);

  // Holds the launch back, if the grid allows that.
  absl::Status Launch(Handle function, const gpu::Grid& grid);
  void Flush();

  // Submits one call of the driver, whose last parameter is the stream.
  template <typename Signature>
  absl::Status Call(const gpu::Entry<Signature>& entry, auto... arguments) {
    return Submit([&](Handle stream) { return driver_.Call(entry, arguments..., stream); });
  }

  // It also reports a launch that was held, and then refused.
  absl::Status Wait();

  // As Stream::UseNative.
  absl::Status UseNative(std::optional<Handle> stream);

 private:
  friend class Queues;

  // A new event that follows the queue's work, or null if there is no work to wait for. Any thread
  // may call it, with the context current.
  Handle MarkEnd();
  absl::Status CheckUsable(Handle callers) const;
  // Makes what `later` is given from now on follow what `earlier` has.
  absl::Status Order(Handle earlier, Handle later) const;

  Queues& all_;
  const Context& context_;
  const Driver& driver_;
  Handle own_;

  std::mutex mutex_;                // Guards the rest.
  Handle stream_;                   // `own_` or the caller's
  bool is_busy_ = false;            // Whether work has been submitted since the last wait
  bool is_for_per_thread_ = false;  // Whether `own_` stands in for the caller's per-thread stream
  Segments segments_;
  absl::Status refusal_;  // The first of a held launch, since the last wait
};

}  // namespace pliant::ral::cuda

#endif  // PLIANT_RAL_CUDA_QUEUE_H_
