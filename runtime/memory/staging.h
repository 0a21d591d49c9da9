// The memory through which a call's data passes between the host and a device's own memory.
#ifndef PLIANT_RUNTIME_MEMORY_STAGING_H_
#define PLIANT_RUNTIME_MEMORY_STAGING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/device.h"
#include "runtime/executable.h"
#include "runtime/memory/block_pool.h"
#include "runtime/memory/memory_budget.h"
#include "runtime/memory/transfers.h"
#include "runtime/tensor.h"

namespace pliant::runtime {

// Keeps its blocks for the next call, and never waits for the stream. A caller's memory on the
// device is used in place if it is aligned as kernels need.
class Staging {
 public:
  // `pool` is the device's.
  Staging(const Executable& executable, ral::Stream& stream, BlockPool& pool,
          MemoryBudget* const& budget);

  // Where kernels find input number `index`, which is not empty.
  absl::StatusOr<std::byte*> PlaceInput(size_t index, const TensorView& view);
  // Where kernels write output number `index`, which is to end up in `tensor`.
  absl::StatusOr<std::byte*> PlaceOutput(size_t index, Tensor& tensor, bool on_device);
  // Submits the copies to those tensors, which are complete after StreamIsIdle.
  absl::Status DeliverOutputs();
  // Forgets them, at the end of a call. No work may still use the host's memory.
  void End();

  Transfers& transfers() { return transfers_; }

  // For the kernels that run on the host.
  absl::StatusOr<Block> TakeHostBlock(int64_t bytes) { return host_pool_->Take(bytes); }
  absl::StatusOr<void*> HostWorkspace(int64_t bytes);
  // A copy may still use the block, so it is neither reused nor freed until the stream is idle.
  void RetireHostBlock(Block block) { retired_.push_back(std::move(block)); }
  void StreamIsIdle();

 private:
  struct Output {
    Block block;
    void* destination = nullptr;  // Null if the kernels write there themselves
    size_t bytes = 0;
    bool on_device = false;
  };

  absl::Status Reserve(Block& block, size_t bytes);
  bool IsAligned(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) % alignment_ == 0;
  }

  size_t alignment_;
  ral::Stream& stream_;
  Transfers transfers_;
  BlockPool& pool_;
  MemoryBudget* const& budget_;  // That of the call in progress
  std::vector<Block> inputs_;
  std::vector<Output> outputs_;
  std::optional<BlockPool> host_pool_;
  Block host_workspace_;
  std::vector<Block> retired_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_MEMORY_STAGING_H_
