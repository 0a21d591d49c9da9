#include "tests/aarch64/emulated_device.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ral/cpu/cpu_device.h"
#include "ral/driver.h"
#include "shape_analysis/status.h"
#include "tests/aarch64/emulator.h"
#include "tests/aarch64/shared_memory.h"

namespace pliant::aarch64 {
namespace {

using ral::cpu::Guard;

absl::Status CheckSupports(absl::string_view architecture, absl::Span<const std::string> features) {
  if (architecture == "aarch64" && FindEmulatedCpu(features)) return absl::OkStatus();
  return absl::FailedPreconditionError("the emulated CPUs run only the armv8-a levels");
}

// What a Function's handle points to.
struct RemoteFunction {
  Emulator* emulator;
  int64_t position;
};

class EmulatedModule final : public ral::Module {
 public:
  EmulatedModule(std::unique_ptr<Emulator> emulator, int64_t count)
      : emulator_(std::move(emulator)) {
    for (int64_t i = 0; i < count; ++i) functions_.push_back({emulator_.get(), i});
  }

  ral::Function function(size_t index) const override {
    return {const_cast<RemoteFunction*>(&functions_[index])};
  }

 private:
  std::unique_ptr<Emulator> emulator_;
  std::vector<RemoteFunction> functions_;
};

// Leaves all but kernels to a native stream, since the buffers are mapped in both processes.
class EmulatedStream final : public ral::Stream {
 public:
  EmulatedStream(std::unique_ptr<ral::Stream> native, SharedMemory& memory, Guard guard)
      : native_(std::move(native)), memory_(memory), guard_(guard) {}

  absl::Status LaunchKernel(ral::Function function, const ral::Launch& launch) override {
    if (fault_ || launch.work == 0) return absl::OkStatus();
    PLIANT_ASSIGN_OR_RETURN(const auto scratch, memory_.Allocate(launch.scratch_bytes, guard_));
    std::vector<PliantPlace> places;
    for (const void* buffer : launch.buffers) {
      PLIANT_ASSIGN_OR_RETURN(places.emplace_back(), memory_.Find(buffer));
    }
    PLIANT_ASSIGN_OR_RETURN(places.emplace_back(), memory_.Find(scratch->address()));
    const auto& remote = *static_cast<const RemoteFunction*>(function.handle);
    PLIANT_ASSIGN_OR_RETURN(
        const PliantReply reply,
        remote.emulator->Run(remote.position, launch.work, launch.scalars, places));
    if (reply.result != 0) fault_ = {launch.tag, reply.fault};
    return absl::OkStatus();
  }

  absl::Status CallLibrary(const ral::LibraryCall& call, const ral::Launch& launch) override {
    return fault_ ? absl::OkStatus() : native_->CallLibrary(call, launch);
  }

  absl::Status Copy(ral::CopyKind kind, void* to, const void* from, size_t bytes) override {
    return fault_ ? absl::OkStatus() : native_->Copy(kind, to, from, bytes);
  }

  absl::Status Fill(void* to, uint8_t value, size_t bytes) override {
    return fault_ ? absl::OkStatus() : native_->Fill(to, value, bytes);
  }

  absl::StatusOr<std::unique_ptr<ral::Event>> RecordEvent() override {
    return native_->RecordEvent();
  }

  absl::StatusOr<std::optional<ral::Fault>> Synchronize() override {
    PLIANT_ASSIGN_OR_RETURN(const std::optional<ral::Fault> native, native_->Synchronize());
    const std::optional<ral::Fault> emulated = std::exchange(fault_, std::nullopt);
    return native ? native : emulated;
  }

 private:
  std::unique_ptr<ral::Stream> native_;
  SharedMemory& memory_;
  Guard guard_;
  std::optional<ral::Fault> fault_;
};

class EmulatedDevice final : public ral::Device {
 public:
  explicit EmulatedDevice(Guard guard)
      : guard_(guard), native_(ral::cpu::CreateDevice({.guard = guard})) {}

  ral::Properties properties() const override { return native_->properties(); }

  absl::StatusOr<std::unique_ptr<ral::Buffer>> Allocate(size_t bytes) override {
    return memory_.Allocate(bytes, guard_);
  }

  absl::StatusOr<std::unique_ptr<ral::Buffer>> Import(const void* data, size_t bytes) override {
    PLIANT_ASSIGN_OR_RETURN(auto copy, Allocate(bytes));
    std::copy_n(static_cast<const std::byte*>(data), bytes, copy->address());
    return copy;
  }

  absl::StatusOr<std::unique_ptr<ral::Module>> Load(const ral::Code& code) override {
    PLIANT_RETURN_IF_ERROR(CheckSupports(code.architecture, code.features));
    PLIANT_ASSIGN_OR_RETURN(auto emulator, Emulator::Start(code, memory_.descriptor()));
    return std::make_unique<EmulatedModule>(std::move(emulator), code.functions.size());
  }

  absl::StatusOr<std::unique_ptr<ral::Stream>> CreateStream() override {
    PLIANT_ASSIGN_OR_RETURN(auto native, native_->CreateStream());
    return std::make_unique<EmulatedStream>(std::move(native), memory_, guard_);
  }

 private:
  Guard guard_;
  SharedMemory memory_;
  std::unique_ptr<ral::Device> native_;
};

// Its kernels reach only its own buffers, and with guard pages the runtime gives them no others.
absl::StatusOr<std::unique_ptr<ral::Device>> Open(const ral::OpenOptions& options) {
  const Guard guard = options.host.guard;
  return std::make_unique<EmulatedDevice>(guard == Guard::kNone ? Guard::kAfter : guard);
}

}  // namespace

void UseEmulatedDevice() {
  ral::Driver driver = *ral::FindDriver("cpu");
  driver.open = Open;
  driver.check_supports = CheckSupports;
  ral::RegisterDriver(driver);
}

}  // namespace pliant::aarch64
