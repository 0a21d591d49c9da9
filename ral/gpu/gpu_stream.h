// The half of ral/gpu_kernel_abi.h that does not depend on the driver: parameters, grids and
// faults.
#ifndef PLIANT_RAL_GPU_GPU_STREAM_H_
#define PLIANT_RAL_GPU_GPU_STREAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/device.h"
#include "ral/gpu_kernel_abi.h"

namespace pliant::ral::gpu {

// The most that one grid may have.
struct GridLimits {
  int64_t blocks = 0;
  int64_t block_threads = 0;
  int64_t scratch_bytes = 0;
};

// One call of the driver: all of a launch, or a part. It is within the limits, and not empty.
struct Grid {
  int64_t blocks = 0;
  int block_threads = 0;
  int64_t scratch_bytes = 0;
  absl::Span<void* const> buffers;
  absl::Span<const int64_t> scalars;  // The launch's, then `first_item` and `launch`
  void* fault = nullptr;
  const void* tag = nullptr;  // These three are the launch's.
  bool may_hold = false;
  Footprint footprint;
};

// A back end supplies events, and the four calls of its driver, none of which is given empty work.
class GpuStream : public Stream {
 public:
  // Call it once, before anything else.
  absl::Status AllocateFault(Device& device);

  absl::Status LaunchKernel(Function function, const Launch& launch) final;
  absl::Status Copy(CopyKind kind, void* to, const void* from, size_t bytes) final;
  absl::Status Fill(void* to, uint8_t value, size_t bytes) final;
  absl::StatusOr<std::optional<Fault>> Synchronize() final;
  absl::StatusOr<std::unique_ptr<Checkpoint>> RecordCheckpoint() final;

 protected:
  explicit GpuStream(const GridLimits& limits) : limits_(limits) {}

  virtual absl::Status SubmitGrid(Function function, const Grid& grid) = 0;
  virtual absl::Status SubmitCopy(CopyKind kind, void* to, const void* from, size_t bytes) = 0;
  virtual absl::Status SubmitFill(void* to, uint8_t value, size_t bytes) = 0;
  // A back end's destructor must wait too, since a copy may be writing to this object.
  virtual absl::Status Wait() = 0;

 private:
  struct Slot;
  class SlotCheckpoint;

  absl::Status Check(const Launch& launch) const;
  absl::Status ClearFault();
  // Null if there is no pinned memory for one.
  std::shared_ptr<Slot> TakeSlot();

  GridLimits limits_;
  Device* device_ = nullptr;
  std::unique_ptr<Buffer> fault_;
  // Each wait copies the record to the host: to pinned memory, if the device has any to give.
  std::unique_ptr<Buffer> pinned_fault_;
  PliantGpuFault pageable_fault_ = {};
  PliantGpuFault* fault_on_host_ = &pageable_fault_;
  std::vector<std::shared_ptr<Slot>> slots_;  // As many as there have been checkpoints at once
  bool may_have_faulted_ = false;
};

}  // namespace pliant::ral::gpu

#endif  // PLIANT_RAL_GPU_GPU_STREAM_H_
