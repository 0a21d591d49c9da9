#include "ral/gpu/gpu_stream.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::ral::gpu {
namespace {

absl::Status CheckRange(const char* what, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a launch has ", value, " ", what,
                                                 ", but this device allows ", least, " to ", most));
}

std::optional<Fault> FaultIn(const PliantGpuFault& record) {
  if (record.claimed == 0) return std::nullopt;
  return Fault{std::bit_cast<const void*>(record.launch), record.details};
}

}  // namespace

// Pinned memory for one checkpoint's copy of the fault record. It may be taken again before that
// copy is made, since the next copy comes later in the same stream.
struct GpuStream::Slot {
  std::unique_ptr<Buffer> record;
  std::atomic<bool> is_taken = true;
};

class GpuStream::SlotCheckpoint final : public Checkpoint {
 public:
  explicit SlotCheckpoint(std::shared_ptr<Slot> slot) : slot_(std::move(slot)) {}
  ~SlotCheckpoint() override { slot_->is_taken = false; }

  absl::Status Submit(GpuStream& stream) {
    std::byte* on_device = stream.fault_->address();
    PLIANT_RETURN_IF_ERROR(stream.SubmitCopy(CopyKind::kDeviceToHost, slot_->record->address(),
                                             on_device, sizeof(PliantGpuFault)));
    PLIANT_RETURN_IF_ERROR(stream.SubmitFill(on_device, 0, sizeof(PliantGpuFault)));
    stream.may_have_faulted_ = false;
    PLIANT_ASSIGN_OR_RETURN(event_, stream.RecordEvent());
    return absl::OkStatus();
  }

  const Event& event() const override { return *event_; }
  std::optional<Fault> fault() const override {
    return FaultIn(*reinterpret_cast<const PliantGpuFault*>(slot_->record->address()));
  }

 private:
  std::shared_ptr<Slot> slot_;
  std::unique_ptr<Event> event_;
};

absl::Status GpuStream::AllocateFault(Device& device) {
  device_ = &device;
  PLIANT_ASSIGN_OR_RETURN(fault_, device.Allocate(sizeof(PliantGpuFault)));
  if (auto pinned = device.AllocatePinned(sizeof(PliantGpuFault)); pinned.ok()) {
    pinned_fault_ = *std::move(pinned);
    fault_on_host_ = new (pinned_fault_->address()) PliantGpuFault();
  }
  return ClearFault();
}

absl::Status GpuStream::Check(const Launch& launch) const {
  PLIANT_RETURN_IF_ERROR(
      CheckRange("threads in a block", launch.block_threads, 1, limits_.block_threads));
  PLIANT_RETURN_IF_ERROR(
      CheckRange("bytes of scratch", launch.scratch_bytes, 0, limits_.scratch_bytes));
  PLIANT_RETURN_IF_ERROR(CheckRange("buffers and scalars",
                                    launch.buffers.size() + launch.scalars.size(), 0,
                                    PLIANT_GPU_BUFFERS_AND_SCALARS));
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    if (reinterpret_cast<uintptr_t>(launch.buffers[i]) % PLIANT_GPU_BUFFER_ALIGNMENT != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "buffer ", i, " of a launch is not aligned to ", PLIANT_GPU_BUFFER_ALIGNMENT, " bytes"));
    }
  }
  return absl::OkStatus();
}

absl::Status GpuStream::LaunchKernel(Function function, const Launch& launch) {
  if (launch.work < 0) return absl::InvalidArgumentError("a launch has a negative amount of work");
  if (launch.work == 0) return absl::OkStatus();
  PLIANT_RETURN_IF_ERROR(Check(launch));
  if (launch.stop != nullptr && launch.stop->Raised()) return absl::OkStatus();

  std::array<int64_t, PLIANT_GPU_BUFFERS_AND_SCALARS + 2> scalars;
  std::ranges::copy(launch.scalars, scalars.begin());
  const size_t count = launch.scalars.size();
  int64_t& first_item = scalars[count];
  // The launch's number is its tag, so nothing has to be remembered.
  scalars[count + 1] = std::bit_cast<int64_t>(launch.tag);
  Grid grid = {.block_threads = launch.block_threads,
               .scratch_bytes = launch.scratch_bytes,
               .buffers = launch.buffers,
               .scalars = {scalars.data(), count + 2},
               .fault = fault_->address(),
               .tag = launch.tag,
               .may_hold = launch.may_hold,
               .footprint = launch.footprint};
  may_have_faulted_ = true;
  for (first_item = 0; first_item < launch.work; first_item += grid.blocks) {
    grid.blocks = std::min(launch.work - first_item, limits_.blocks);
    PLIANT_RETURN_IF_ERROR(SubmitGrid(function, grid));
  }
  return absl::OkStatus();
}

absl::Status GpuStream::Copy(CopyKind kind, void* to, const void* from, size_t bytes) {
  // Drivers refuse ranges that overlap.
  return bytes == 0 || to == from ? absl::OkStatus() : SubmitCopy(kind, to, from, bytes);
}

absl::Status GpuStream::Fill(void* to, uint8_t value, size_t bytes) {
  return bytes == 0 ? absl::OkStatus() : SubmitFill(to, value, bytes);
}

absl::StatusOr<std::optional<Fault>> GpuStream::Synchronize() {
  absl::Status status;
  if (may_have_faulted_) {
    status = SubmitCopy(CopyKind::kDeviceToHost, fault_on_host_, fault_->address(),
                        sizeof(PliantGpuFault));
  }
  // It waits even after an error, for the caller is about to reuse its memory. If the device is
  // lost, only the wait is sure to say so.
  const absl::Status waited = Wait();
  if (!waited.ok()) status = waited;
  if (!status.ok()) {
    // A fault before a launch that was refused must not reach the next call.
    if (may_have_faulted_) ClearFault().IgnoreError();
    return status;
  }
  if (!may_have_faulted_) return std::nullopt;
  const std::optional<Fault> fault = FaultIn(*fault_on_host_);
  if (fault) PLIANT_RETURN_IF_ERROR(ClearFault());
  may_have_faulted_ = false;
  return fault;
}

absl::StatusOr<std::unique_ptr<Checkpoint>> GpuStream::RecordCheckpoint() {
  std::shared_ptr<Slot> slot = TakeSlot();
  if (slot == nullptr) return nullptr;
  auto checkpoint = std::make_unique<SlotCheckpoint>(std::move(slot));
  PLIANT_RETURN_IF_ERROR(checkpoint->Submit(*this));
  return checkpoint;
}

std::shared_ptr<GpuStream::Slot> GpuStream::TakeSlot() {
  for (const std::shared_ptr<Slot>& slot : slots_) {
    if (!slot->is_taken.exchange(true)) return slot;
  }
  absl::StatusOr<std::unique_ptr<Buffer>> record = device_->AllocatePinned(sizeof(PliantGpuFault));
  if (!record.ok()) return nullptr;
  return slots_.emplace_back(std::make_shared<Slot>(*std::move(record)));
}

// It waits, since the next kernel may be on a stream of the caller's.
absl::Status GpuStream::ClearFault() {
  PLIANT_RETURN_IF_ERROR(SubmitFill(fault_->address(), 0, sizeof(PliantGpuFault)));
  return Wait();
}

}  // namespace pliant::ral::gpu
