// The state behind the driver's entry points, and the checks that they all start with.
#ifndef PLIANT_TESTS_CUDA_STANDIN_CONTEXT_H_
#define PLIANT_TESTS_CUDA_STANDIN_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "tests/cuda_standin/driver.h"
#include "tests/cuda_standin/memory.h"
#include "tests/cuda_standin/pinned_block.h"
#include "tests/cuda_standin/program.h"
#include "tests/cuda_standin/work.h"

namespace pliant::standin {

inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr uint32_t kMostBlockExtents[] = {1024, 1024, 64};

// A handle is not an address, and is never used twice, so a stale one is always found out.
uintptr_t NewHandle();

template <typename Object>
Object* NewHandle() {
  return reinterpret_cast<Object*>(NewHandle());  // NOLINT(performance-no-int-to-ptr)
}

struct Node {
  const GraphNode* handle = NewHandle<GraphNode>();
  std::vector<const GraphNode*> dependencies;
  Work work;
  bool is_kernel = false;  // False for whatever was captured
};

using Nodes = std::vector<Node>;

struct Executable {
  const Graph* graph = nullptr;  // What it was instantiated from
  Nodes nodes;                   // In the order in which they run
  uintptr_t last_launch = 0;     // A Context::Mark
};

// A stream whose work goes to a graph.
struct Capture {
  CaptureMode mode = kGlobalCapture;
  std::thread::id thread;
  bool is_blocking = false;
  bool is_invalid = false;
  Nodes nodes;
};

// A device's primary context.
struct Context {
  // How a stream's work is ordered against other streams'.
  enum class Order { kLegacy, kBlocking, kNonBlocking };

  struct Queue {
    const Stream* stream = nullptr;
    Order order = Order::kLegacy;
  };

  struct Entry {
    Module* module = nullptr;
    const Kernel* kernel = nullptr;
    int most_shared_bytes = kDefaultSharedBytes;
  };

  // One recording of an event. 0 stands for none.
  using Mark = uintptr_t;

  // The work is also the point that `is` stands for, and runs only once `follows` is reached.
  Result Submit(Stream* stream, Work work, Mark is = 0, Mark follows = 0);
  Result Find(Stream* stream, Queue& queue) const;
  bool IsPending(Mark mark) const;
  // These return the context's fault, if it has one afterwards.
  Result Wait(Stream* stream);
  Result Reach(Mark mark);
  Result WaitForAll();

  void Reset();

  int retains = 0;
  uint64_t id = 0;  // A new one after each reset
  Result fault = kSuccess;
  Memory memory;
  std::map<uint64_t, uint64_t> allocations;  // The sizes of those from cuMemAlloc
  uint64_t allocated_bytes = 0;
  std::map<uintptr_t, std::shared_ptr<PinnedBlock>> pinned;  // By address
  std::map<const Stream*, Order> streams;
  std::map<const Event*, Mark> events;  // The latest recording of each
  std::map<Module*, std::unique_ptr<Program>> modules;
  std::map<Function*, Entry> functions;
  std::map<const Link*, std::string> links;  // The image of each, once it has its input
  std::map<const Stream*, Capture> captures;
  std::map<const Graph*, Nodes> graphs;
  std::map<const GraphExec*, Executable> executables;

 private:
  struct Pending {
    Queue queue;
    Work work;
    Mark is = 0;
    Mark follows = 0;
  };

  Result CheckLegacyUse(const Queue& queue);
  void Drain(std::optional<Queue> queue, Mark mark = 0);

  std::list<Pending> pending_;  // In the order of submission
};

// One for each device.
std::span<Context> Contexts();
// This thread's. The current one is last.
std::vector<Context*>& ContextStack();

// Whether `stream` is 0, CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, which every context has.
bool IsSpecial(const Stream* stream);

// The most blocks that a grid may have along an axis.
int64_t MostBlocks(int axis);

// The most that a block may have, once its function has asked for it.
int MostSharedBytes();

// Checks a launch, and copies its parameters into `work`.
Result PrepareKernel(Context& context, const KernelParameters& parameters, Work& work);
// Submits `work`, and counts it as so many launches. It fails instead if `launch_fault` asks.
Result SubmitKernels(Context& context, Stream* stream, Work work, int64_t launches,
                     Context::Mark is = 0, Context::Mark follows = 0);

// Notes the reason, and returns `result`.
Result Refuse(Result result, const std::string& reason);

// Runs `call` with the driver locked, if cuInit has succeeded in this process.
Result WithDriver(const std::function<Result()>& call);
// The same, if this thread also has a current context that is live and has not faulted.
Result WithContext(const std::function<Result(Context&)>& call);
// The same, unless a capture forbids this thread's potentially unsafe calls.
Result WithContextIfSafe(const std::function<Result(Context&)>& call);

// Marks the capture as failed, and returns `result`.
Result Invalidate(Capture& capture, Result result, const std::string& reason);

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_CONTEXT_H_
