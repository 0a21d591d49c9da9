// Collects when calls and their kernels ran, for Chrome's trace viewer or Perfetto.
#ifndef PLIANT_RUNTIME_CALL_TRACE_H_
#define PLIANT_RUNTIME_CALL_TRACE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/model.h"

namespace pliant {

// Thread-safe. Give it to calls as RunOptions::trace.
class Trace {
 public:
  static constexpr size_t kDefaultMaxEvents = 100'000;

  // It keeps the latest `max_events`, which must not be 0.
  explicit Trace(size_t max_events = kDefaultMaxEvents);

  // Both are for what the calling thread has just finished.
  void AddKernel(const KernelProfile& kernel);
  void AddCall(std::chrono::steady_clock::time_point start, const Signature& signature,
               absl::Span<const TensorView> inputs, const absl::Status& status);

  // In the trace event format. Times are microseconds of CLOCK_MONOTONIC. A simulated device is
  // a process of its own, with a thread for each unit, whose cycles are shown as nanoseconds from
  // 0.
  std::string ToJson() const;
  absl::Status Save(const std::string& path) const;
  void Clear();

 private:
  struct Event {
    std::string name;
    std::string category;
    std::chrono::steady_clock::time_point start;
    double seconds = 0;
    std::vector<std::pair<const char*, std::variant<int64_t, std::string>>> arguments;
    int64_t thread = 0;
    const char* unit = nullptr;  // Of a simulated device. `thread` is then its number.
  };

  using Events = std::deque<std::shared_ptr<const Event>>;

  void AddSimulated(const KernelProfile& kernel);
  void Add(Event event);

  size_t max_events_;
  std::mutex& mutex_;
  // Shared, so that a reader can copy them all while it holds the mutex, which others may need.
  Events events_;
  int64_t dropped_ = 0;
  std::atomic<int64_t> simulated_cycles_ = 0;  // Of all the kernels so far
};

}  // namespace pliant

#endif  // PLIANT_RUNTIME_CALL_TRACE_H_
