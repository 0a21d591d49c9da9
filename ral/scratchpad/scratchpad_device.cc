#include "ral/scratchpad/scratchpad_device.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ral/cpu/fork_safety.h"
#include "ral/cpu/memory.h"
#include "ral/gpu/device_errors.h"
#include "ral/scratchpad/core.h"
#include "shape_analysis/status.h"

namespace pliant::ral::scratchpad {
namespace {

constexpr const char* kName = "the simulated scratchpad";

// The device's memory, which lies in the host's. Any number of threads may use it.
class Memory {
 public:
  explicit Memory(size_t capacity) : free_(capacity) {}

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) {
    std::unique_lock lock(mutex_);
    if (bytes > free_)
      return gpu::CannotAllocate(
          bytes, kName, absl::ResourceExhaustedError(absl::StrCat("it has ", free_, " free")));
    free_ -= bytes;
    lock.unlock();
    // The spare byte keeps the address of the end from being another allocation's.
    auto storage = cpu::AllocateHostMemory(bytes + 1, cpu::Guard::kNone);
    lock.lock();
    if (!storage.ok()) {
      free_ += bytes;
      return gpu::CannotAllocate(bytes, kName, storage.status());
    }
    sizes_[(*storage)->address()] = bytes;
    return std::make_unique<Allocation>(*this, *std::move(storage), bytes);
  }

  // From `address` to the end of its allocation.
  absl::StatusOr<absl::Span<std::byte>> Find(const void* address, size_t least_bytes) const {
    auto* const first = static_cast<std::byte*>(const_cast<void*>(address));
    const std::scoped_lock lock(mutex_);
    if (const auto after = sizes_.upper_bound(first); after != sizes_.begin()) {
      std::byte* const end = std::prev(after)->first + std::prev(after)->second;
      if (first <= end && std::cmp_less_equal(least_bytes, end - first))
        return absl::MakeSpan(first, end);
    }
    return absl::InvalidArgumentError(
        absl::StrCat("an access of ", least_bytes, " bytes is outside the buffers of ", kName));
  }

 private:
  class Allocation final : public Buffer {
   public:
    Allocation(Memory& memory, std::unique_ptr<Buffer> storage, size_t bytes)
        : Buffer(storage->address(), bytes), memory_(memory), storage_(std::move(storage)) {}
    ~Allocation() override {
      const std::scoped_lock lock(memory_.mutex_);
      memory_.sizes_.erase(address());
      memory_.free_ += size();
    }

   private:
    Memory& memory_;
    std::unique_ptr<Buffer> storage_;
  };

  std::mutex& mutex_ = cpu::PickForkSafeMutex();
  size_t free_;
  std::map<std::byte*, size_t> sizes_;
};

class Programs final : public Module {
 public:
  explicit Programs(std::vector<Program> programs) : programs_(std::move(programs)) {}

  Function function(size_t index) const override {
    return {const_cast<Program*>(&programs_[index])};
  }

 private:
  std::vector<Program> programs_;
};

class SimulatedStream final : public Stream {
 public:
  SimulatedStream(const Memory& memory, std::unique_ptr<Core> core)
      : memory_(memory), core_(std::move(core)) {}

  absl::Status LaunchKernel(Function function, const Launch& launch) override {
    if (launch.work < 0 || launch.scratch_bytes < 0 || launch.scratch_bytes > core_->chip().unified)
      return absl::InvalidArgumentError(
          "a launch has negative work, or more scratch than the unified buffer");
    if (fault_ || launch.work == 0) return absl::OkStatus();
    std::vector<absl::Span<std::byte>> buffers(launch.buffers.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      PLIANT_ASSIGN_OR_RETURN(buffers[i], memory_.Find(launch.buffers[i], 0));
      if (i < launch.footprint.bytes.size())
        buffers[i] = buffers[i].subspan(0, launch.footprint.bytes[i]);
    }
    PLIANT_ASSIGN_OR_RETURN(
        const PliantFault fault,
        core_->Run(*static_cast<const Program*>(function.handle), launch, buffers));
    if (fault.site != 0) fault_ = Fault{launch.tag, fault};
    return absl::OkStatus();
  }

  absl::Status Copy(CopyKind kind, void* to, const void* from, size_t bytes) override {
    if (bytes == 0) return absl::OkStatus();
    if (kind != CopyKind::kHostToDevice) PLIANT_RETURN_IF_ERROR(memory_.Find(from, bytes).status());
    if (kind != CopyKind::kDeviceToHost) PLIANT_RETURN_IF_ERROR(memory_.Find(to, bytes).status());
    if (to != from) std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  absl::Status Fill(void* to, uint8_t value, size_t bytes) override {
    PLIANT_RETURN_IF_ERROR(memory_.Find(to, bytes).status());
    std::memset(to, value, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Event>> RecordEvent() override {
    return std::make_unique<FinishedEvent>();
  }
  absl::StatusOr<std::optional<Fault>> Synchronize() override {
    return std::exchange(fault_, std::nullopt);
  }
  std::optional<Activity> TakeActivity() override { return core_->TakeActivity(); }

 private:
  const Memory& memory_;
  std::unique_ptr<Core> core_;
  std::optional<Fault> fault_;
};

class SimulatedDevice final : public Device {
 public:
  explicit SimulatedDevice(const Chip& chip) : chip_(chip), memory_(chip.memory) {}

  Properties properties() const override {
    return {.units = 1,
            .scratch_bytes = chip_.unified,
            .memory_bytes = chip_.memory,
            .is_simulated = true,
            .name = kName};
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) override {
    return memory_.Allocate(bytes);
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) override {
    PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, Allocate(bytes));
    std::copy_n(static_cast<const std::byte*>(data), bytes, buffer->address());
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) override {
    PLIANT_RETURN_IF_ERROR(gpu::CheckArchitecture(code, kArchitecture));
    PLIANT_RETURN_IF_ERROR(gpu::CheckFeatures(code, kName, chip_.Settings()));
    const auto all = Assemble(code.object);
    if (!all.ok()) return gpu::CannotLoad(kName, all.status(), "");
    std::vector<Program> programs;
    for (const std::string& name : code.functions) {
      const auto found = all->find(name);
      if (found == all->end())
        return gpu::CannotFind(name, absl::DataLossError("the code has no such function"));
      programs.push_back(found->second);
    }
    return std::make_unique<Programs>(std::move(programs));
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Core> core, Core::Create(chip_));
    return std::make_unique<SimulatedStream>(memory_, std::move(core));
  }

 private:
  Chip chip_;
  Memory memory_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number,
                                                     absl::Span<const std::string> settings) {
  PLIANT_RETURN_IF_ERROR(gpu::CheckDeviceNumber("scratchpad", number, 1));
  PLIANT_ASSIGN_OR_RETURN(const Chip chip, Chip::From(settings));
  return std::make_unique<SimulatedDevice>(chip);
}

}  // namespace pliant::ral::scratchpad
