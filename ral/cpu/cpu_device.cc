#include "ral/cpu/cpu_device.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>
#include <utility>

#include "ral/cpu/float_mode.h"
#include "ral/cpu/host.h"
#include "ral/cpu/library.h"
#include "ral/cpu/linker.h"
#include "ral/cpu/workers.h"
#include "ral/xnnpack/api.h"
#include "ral/xnnpack/layers.h"
#include "shape_analysis/status.h"

namespace pliant::ral::cpu {
namespace {

// A launch of fewer cycles than two such ranges would gain less from threads than they cost.
constexpr int64_t kCyclesPerRange = 5000;
// A launch that can be stopped looks at its signal about this often: every few milliseconds.
constexpr int64_t kCyclesPerLook = 20'000'000;

// One launch, as its threads see it. What they read comes first, and fits one cache line.
struct alignas(64) Execution {
  PliantKernel kernel = nullptr;
  void* const* buffers = nullptr;
  const int64_t* scalars = nullptr;
  void* caller_scratch = nullptr;
  const Scratch* worker_scratch = nullptr;
  const StopSignal* stop = nullptr;
  int64_t items_per_look = 1;

  std::mutex fault_mutex;
  std::optional<int64_t> fault_begin;
  PliantFault fault = {};
};

// Whether the kernel met no bad data. UBSan would look for a type tag before the generated code.
[[clang::no_sanitize("function")]] bool RunItems(Execution& execution, void* scratch, int64_t begin,
                                                 int64_t end) {
  PliantFault fault = {};
  if (execution.kernel(execution.buffers, execution.scalars, begin, end, scratch, &fault) == 0) {
    return true;
  }
  const std::scoped_lock lock(execution.fault_mutex);
  if (!execution.fault_begin || begin < *execution.fault_begin) {
    execution.fault_begin = begin;
    execution.fault = fault;
  }
  return false;
}

void RunRange(void* context, int thread, int64_t begin, int64_t end) {
  Execution& execution = *static_cast<Execution*>(context);
  const DefaultFloatMode mode;
  void* scratch =
      thread == 0 ? execution.caller_scratch : execution.worker_scratch[thread - 1].address();
  if (execution.stop == nullptr) {
    RunItems(execution, scratch, begin, end);
    return;
  }
  while (begin < end && !execution.stop->Raised()) {
    const int64_t count = std::min(end - begin, execution.items_per_look);
    if (!RunItems(execution, scratch, begin, begin + count)) return;
    begin += count;
  }
}

// The fewest items that take so many cycles.
int64_t ItemsFor(int64_t cycles, const Launch& launch) {
  return (cycles - 1) / std::max<int64_t>(launch.item_cost, 1) + 1;
}

class CpuStream final : public Stream {
 public:
  CpuStream(Workers* workers, Guard guard, xnnpack::Layers& layers)
      : workers_(workers), guard_(guard), layers_(layers) {}

  absl::Status LaunchKernel(Function function, const Launch& launch) override {
    return Run(reinterpret_cast<PliantKernel>(function.handle), launch.scalars.data(), launch);
  }

  absl::Status CallLibrary(const LibraryCall& call, const Launch& launch) override {
    if (const auto* layer = std::get_if<Layer>(&call)) {
      if (fault_) return absl::OkStatus();
      return layers_.Run(*layer, launch, workers_ == nullptr ? 1 : workers_->threads(),
                         std::bind_front(&CpuStream::Run, this));
    }
    const absl::StatusOr<PliantKernel> kernel = FindLibraryKernel(call, launch);
    return kernel.ok() ? Run(*kernel, AsScalars(call), launch) : kernel.status();
  }

  absl::Status Copy(CopyKind /*kind*/, void* to, const void* from, size_t bytes) override {
    if (!fault_ && bytes > 0 && to != from) std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  absl::Status Fill(void* to, uint8_t value, size_t bytes) override {
    if (!fault_ && bytes > 0) std::memset(to, value, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Event>> RecordEvent() override {
    return std::make_unique<FinishedEvent>();
  }

  absl::StatusOr<std::optional<Fault>> Synchronize() override {
    return std::exchange(fault_, std::nullopt);
  }

 private:
  absl::Status Run(PliantKernel kernel, const int64_t* scalars, const Launch& launch) {
    if (launch.work < 0 || launch.scratch_bytes < 0) {
      return absl::InvalidArgumentError("a launch has a negative amount of work or scratch");
    }
    if (fault_ || launch.work == 0) return absl::OkStatus();
    PLIANT_RETURN_IF_ERROR(scratch_.Reserve(launch.scratch_bytes, guard_));
    Execution execution = {kernel, launch.buffers.data(), scalars, scratch_.address()};
    if (launch.stop != nullptr) {
      execution.stop = launch.stop;
      execution.items_per_look = ItemsFor(kCyclesPerLook, launch);
    }
    if (!TryInParallel(execution, launch)) RunRange(&execution, 0, 0, launch.work);
    if (execution.fault_begin) fault_ = Fault{launch.tag, execution.fault};
    return absl::OkStatus();
  }

  // Declines if the launch is small, the pool is busy or the workers cannot have their scratch.
  bool TryInParallel(Execution& execution, const Launch& launch) {
    if (workers_ == nullptr || workers_->threads() == 1) return false;
    const int64_t grain = ItemsFor(kCyclesPerRange, launch);
    if (launch.work < 2 * grain) return false;
    Workers::Team& team = workers_->team();
    if (team.pool.members() == 1) return false;
    const std::unique_lock lock(team.pool, std::try_to_lock);
    if (!lock) return false;
    for (Scratch& scratch : team.scratch) {
      if (!scratch.Reserve(launch.scratch_bytes, guard_).ok()) return false;
    }
    execution.worker_scratch = team.scratch.data();
    team.pool.Run(launch.work, grain, RunRange, &execution);
    return true;
  }

  Workers* workers_;
  Guard guard_;
  xnnpack::Layers& layers_;
  Scratch scratch_;
  std::optional<Fault> fault_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : workers_(options.workers), guard_(options.guard) {}

  Properties properties() const override {
    return {.memory_bytes = MemoryBytes(), .guarded = guard_ != Guard::kNone};
  }

  absl::Status CheckLibraryFor(const LibraryCall& call) const override {
    return IsOneOf<Layer>(call) ? xnnpack::Api::Open().status() : absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) override {
    return AllocateHostMemory(bytes, guard_);
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) override {
    if (guard_ == Guard::kNone && bytes > 0) return std::make_unique<Buffer>(data, bytes);
    absl::StatusOr<std::unique_ptr<Buffer>> copy = Allocate(bytes);
    if (copy.ok() && bytes > 0) std::memcpy((*copy)->address(), data, bytes);
    return copy;
  }

  absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) override {
    PLIANT_RETURN_IF_ERROR(CheckHostSupports(code.architecture, code.features));
    return Link(code.object, code.functions);
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<CpuStream>(workers_.get(), guard_, layers_);
  }

 private:
  std::shared_ptr<Workers> workers_;
  Guard guard_;
  xnnpack::Layers layers_;
};

}  // namespace

std::unique_ptr<Device> CreateDevice(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace pliant::ral::cpu
