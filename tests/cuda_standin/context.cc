#include "tests/cuda_standin/context.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>
#include <utility>

#include "tests/cuda_standin/control.h"

namespace pliant::standin {
namespace {

constexpr uintptr_t kLegacyStream = 1;
constexpr uintptr_t kPerThreadStream = 2;

struct State {
  std::atomic<pid_t> process = 0;  // The one that called cuInit
  std::mutex mutex;
  std::array<Context, 8> contexts;
  uintptr_t last_handle = uintptr_t{0x20F0} << 48;
  std::mutex reason_mutex;
  std::string reason;
};

// Never destroyed, since callers' own static objects may outlive it.
State& TheState() {
  static auto* const kState = new State;
  return *kState;
}

}  // namespace

uintptr_t NewHandle() { return TheState().last_handle += 16; }

Result Context::Find(Stream* stream, Queue& queue) const {
  if (reinterpret_cast<uintptr_t>(stream) <= kLegacyStream) {
    queue = {nullptr, Order::kLegacy};
  } else if (IsSpecial(stream)) {
    queue = {stream, Order::kBlocking};
  } else if (const auto found = streams.find(stream); found != streams.end()) {
    queue = {stream, found->second};
  } else {
    return Refuse(kInvalidHandle, "the stream is not one of the current context's");
  }
  return kSuccess;
}

Result Context::Submit(Stream* stream, Work work, Mark is, Mark follows) {
  Queue queue;
  if (const Result result = Find(stream, queue)) return result;
  if (const Result result = CheckLegacyUse(queue)) return result;
  const auto capture = captures.find(stream);
  if (capture == captures.end()) {
    pending_.push_back({queue, std::move(work), is, follows});
    return kSuccess;
  }
  if (capture->second.is_invalid) return kCaptureInvalidated;
  if (is != 0 || follows != 0) {
    return Invalidate(capture->second, kNotSupported, "the stand-in does not capture events");
  }
  Nodes& nodes = capture->second.nodes;
  Node node = {.work = std::move(work)};
  if (!nodes.empty()) node.dependencies = {nodes.back().handle};
  nodes.push_back(std::move(node));
  return kSuccess;
}

Result Context::CheckLegacyUse(const Queue& queue) {
  for (auto& [stream, capture] : captures) {
    if (queue.order == Order::kLegacy && capture.is_blocking) {
      return Invalidate(capture, kCaptureImplicit, "the legacy stream would depend on a capture");
    }
  }
  return kSuccess;
}

bool Context::IsPending(Mark mark) const {
  return mark != 0 && std::ranges::count(pending_, mark, &Pending::is) > 0;
}

// Runs the queue's work, or the work up to `mark`, and only such other work as events or the legacy
// stream order before it.
void Context::Drain(std::optional<Queue> queue, Mark mark) {
  std::set<const Stream*> awaited;
  if (queue) awaited.insert(queue->stream);
  std::set<Mark> marks = {mark};
  bool awaits_blocking = queue && queue->order == Order::kLegacy;
  std::list<Pending> due;
  for (auto next = pending_.end(); next != pending_.begin();) {
    const auto item = std::prev(next);
    const auto [stream, order] = item->queue;
    if (item->is != 0 && marks.contains(item->is)) awaited.insert(stream);
    if (!awaited.contains(stream) && !(awaits_blocking && order == Order::kBlocking)) {
      next = item;
      continue;
    }
    if (order == Order::kBlocking) awaited.insert(nullptr);
    awaits_blocking |= order == Order::kLegacy;
    marks.insert(item->follows);
    due.splice(due.begin(), pending_, item);
  }
  for (const Pending& item : due) {
    const Outcome outcome = item.work(memory);
    if (outcome.result == kSuccess) continue;
    std::fprintf(stderr, "CUDA stand-in: %s\n", outcome.message.c_str());
    cudaStandinAdd("faults", 1);
    fault = Refuse(outcome.result, outcome.message);
    return pending_.clear();
  }
}

Result Context::Wait(Stream* stream) {
  Queue queue;
  if (const Result result = Find(stream, queue)) return result;
  if (const Result result = CheckLegacyUse(queue)) return result;
  if (const auto capture = captures.find(stream); capture != captures.end()) {
    return Invalidate(capture->second, kCaptureUnsupported, "a wait for a capturing stream");
  }
  cudaStandinAdd("synchronizations", 1);
  Drain(queue);
  return fault;
}

Result Context::Reach(Mark mark) {
  Drain(std::nullopt, mark);
  return fault;
}

Result Context::WaitForAll() {
  for (auto& [stream, capture] : captures) {
    Invalidate(capture, kCaptureUnsupported, "a wait for the whole context during a capture");
  }
  if (!captures.empty()) return kCaptureUnsupported;
  cudaStandinAdd("synchronizations", 1);
  // The latest stream goes first, to show up any that counts on an earlier one.
  while (!pending_.empty()) Drain(pending_.back().queue);
  return fault;
}

void Context::Reset() {
  cudaStandinAdd("live_allocations", -std::ssize(allocations));
  cudaStandinAdd("live_bytes", -allocated_bytes);
  for (const auto& [address, block] : pinned) cudaStandinAdd("live_pinned", -std::ssize(*block));
  cudaStandinAdd("live_streams", -std::ssize(streams));
  cudaStandinAdd("live_modules", -std::ssize(modules));
  cudaStandinAdd("live_events", -std::ssize(events));
  cudaStandinAdd("live_links", -std::ssize(links));
  cudaStandinAdd("live_graphs", -std::ssize(graphs) - std::ssize(executables));
  *this = {};
}

std::span<Context> Contexts() {
  const std::span<Context> all = TheState().contexts;
  return all.first(std::clamp<int64_t>(cudaStandinGet("devices"), 0, all.size()));
}

std::vector<Context*>& ContextStack() {
  // A thread_local vector would be gone before the destructors of static objects call the driver.
  static auto* const kStacks = new std::map<const void*, std::vector<Context*>>;
  thread_local std::vector<Context*>* stack = nullptr;
  if (stack == nullptr) {
    stack = &(*kStacks)[static_cast<const void*>(&stack)];
    stack->clear();  // A thread that has ended may have had this address.
  }
  return *stack;
}

bool IsSpecial(const Stream* stream) {
  return reinterpret_cast<uintptr_t>(stream) <= kPerThreadStream;
}

int64_t MostBlocks(int axis) { return axis == 0 ? cudaStandinGet("grid_blocks") : 65535; }

int MostSharedBytes() {
  const int64_t capability = cudaStandinGet("capability");
  if (capability < 80) return (capability == 75 ? 64 : 96) << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  return (capability >= 90 && capability < 120 ? 227 : 99) << 10;
}

Result Refuse(Result result, const std::string& reason) {
  cudaStandinExplain(reason.c_str());
  return result;
}

Result WithDriver(const std::function<Result()>& call) {
  if (TheState().process != getpid()) return kNotInitialized;
  const std::lock_guard lock(TheState().mutex);
  cudaStandinAdd("calls", 1);
  return call();
}

Result WithContext(const std::function<Result(Context&)>& call) {
  return WithDriver([&] {
    if (ContextStack().empty()) return Refuse(kInvalidContext, "this thread has no context");
    Context& context = *ContextStack().back();
    if (context.retains == 0) return Refuse(kContextIsDestroyed, "the context has been released");
    return context.fault != kSuccess ? context.fault : call(context);
  });
}

Result cuInit(unsigned flags) {
  if (flags != 0) return kInvalidValue;
  if (const int64_t error = cudaStandinGet("init_error")) return static_cast<Result>(error);
  if (Contexts().empty()) return kNoDevice;
  pid_t process = 0;
  if (TheState().process.compare_exchange_strong(process, getpid())) return kSuccess;
  return process == getpid() ? kSuccess : kNotInitialized;  // The child of a fork cannot start it.
}

Result cudaStandinSubmit(Stream* stream, const Work* work) {
  return WithContext([&](Context& context) { return context.Submit(stream, *work); });
}

void cudaStandinExplain(const char* reason) {
  const std::lock_guard lock(TheState().reason_mutex);
  TheState().reason = reason;
}

const char* cudaStandinReason() {
  thread_local std::string copy;
  const std::lock_guard lock(TheState().reason_mutex);
  copy = TheState().reason;
  return copy.c_str();
}

}  // namespace pliant::standin
