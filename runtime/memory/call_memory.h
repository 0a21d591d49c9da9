// Where each of a plan's buffers is during one call.
#ifndef PLIANT_RUNTIME_MEMORY_CALL_MEMORY_H_
#define PLIANT_RUNTIME_MEMORY_CALL_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ral/device.h"
#include "runtime/call/shape_state.h"
#include "runtime/executable.h"
#include "runtime/memory/block_pool.h"
#include "runtime/memory/memory_budget.h"
#include "runtime/memory/staging.h"
#include "runtime/state/journal.h"
#include "runtime/state/state_call.h"
#include "runtime/tensor.h"

namespace pliant::runtime {

// Keeps its arena, workspace and pool for the next call. Kernels use the caller's inputs and the
// output tensors in place, except with guard pages or staging. Sizes must not be negative.
// Whatever would take the call past the memory limit fails before it is allocated.
class CallMemory {
 public:
  CallMemory(const Executable& executable, ral::Stream& stream);

  // What this call counts against: its own budget, or until End, one that a batch shares.
  MemoryBudget& budget() { return *budget_; }
  void ShareBudget(MemoryBudget& budget) { budget_ = &budget; }

  // Places the inputs. They and the buffers have been checked.
  absl::Status Begin(absl::Span<const TensorView> inputs,
                     absl::Span<const OutputBuffer> output_buffers);
  // Lays out the buffers of one call, or of a batch, in this one's arena. The calls' parts of each
  // buffer follow each other, so that a kernel can take them as one. They must run in step.
  struct Tenant {
    CallMemory* memory;
    const ShapeState* shapes;
  };
  absl::Status LayOutArena(absl::Span<const Tenant> tenants);
  // Gives the outputs their shapes, and hands them over. No work may still use the host's memory.
  absl::Status TakeOutputs(const ShapeState& shapes, std::vector<Tensor>& outputs);
  // Ends a call, whether or not it succeeded.
  void End();

  // Null for an output that is not allocated yet, and for a buffer in the arena whose size makes no
  // sense, as it need not in a branch that is not taken.
  std::byte* address(BufferId id) const { return places_[id].address; }
  int64_t bytes(BufferId id) const { return places_[id].bytes; }
  // Fails unless the buffer has an address and at least so many bytes.
  absl::Status RequireBytes(BufferId id, int64_t bytes, const ShapeState& shapes) const;

  // What it holds on to between calls.
  size_t kept_bytes() const {
    return pool_.owned() + (undo_logs_ ? undo_logs_->buffer->size() : 0);
  }

  // Null unless the device has memory of its own.
  Staging* staging() { return staging_ ? &*staging_ : nullptr; }

  absl::StatusOr<void*> Workspace(int64_t bytes);
  // Memory for the rows of several calls, for the buffer at `position` among a kernel's.
  absl::StatusOr<std::byte*> JointRows(size_t position, int64_t bytes);
  // A workspace of zeros, which outlives the call, for a kernel that updates buffer `id` in place.
  absl::StatusOr<UndoLog> NewUndoLog(BufferId id, int64_t bytes, ral::Stream& stream);
  // Counts a launch's scratch, which the stream allocates for each thread.
  absl::Status CountScratch(int64_t bytes);

  // The steps of the same names.
  absl::Status Allocate(BufferId id, int64_t bytes);
  void Release(BufferId id);
  absl::Status Append(BufferId from, BufferId to, int64_t bytes, ral::Stream& stream);
  void Move(BufferId from, BufferId to);

  // Allocates the output of `carry` in the memory of its input, if the caller offers that as its
  // buffer, or `is_kept` by a state. Returns whether it did.
  absl::StatusOr<bool> AllocateInPlace(const Carry& carry, int64_t bytes, bool is_kept);
  // Allocates an output in the device's memory of a state. Returns whether the state keeps it.
  absl::StatusOr<bool> AllocateInState(BufferId id, int64_t bytes, StateCall& state);

 private:
  struct Place {
    std::byte* address = nullptr;
    int64_t bytes = 0;
    Block block;          // Set if the buffer has an allocation to itself
    int64_t counted = 0;  // What a pool or output buffer has taken from the budget
  };

  absl::Status PlaceInput(size_t index, const TensorView& view);
  absl::Status PlaceInArena(BufferId id, absl::Span<const Tenant> tenants);
  void Borrow(BufferId id, std::byte* address, int64_t bytes);
  absl::Status Count(BufferId id, int64_t bytes, absl::string_view output);
  absl::StatusOr<Tensor> NewOutput(BufferId id, int64_t bytes);
  const OutputBuffer* CallersBuffer(uint32_t output) const;
  absl::Status FinishOutput(size_t index, const ShapeState& shapes);
  MemoryBudget::Use UseOf(BufferId id) const;
  absl::Status TakeBlock(Place& place, int64_t bytes);

  const Executable& executable_;
  const Plan& plan_;
  ral::Stream& stream_;
  MemoryBudget own_budget_;
  MemoryBudget* budget_ = &own_budget_;
  BlockPool pool_;
  std::optional<Staging> staging_;
  Block arena_;
  Block workspace_;
  std::vector<Place> joint_rows_;
  std::shared_ptr<StoredBlock> undo_logs_;
  int64_t undo_bytes_ = 0;               // How many of its first bytes may not be zeros
  absl::Span<const TensorView> inputs_;  // Of the call in progress
  std::vector<Place> places_;            // Parallel to the plan's buffers
  std::vector<BufferId> arena_buffers_;
  std::vector<BufferId> owning_buffers_;           // Those that may come to have a block
  absl::Span<const OutputBuffer> output_buffers_;  // Of the call in progress
  std::vector<Tensor> outputs_;
  std::vector<int64_t> output_dims_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_MEMORY_CALL_MEMORY_H_
