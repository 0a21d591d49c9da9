// Device memory that is kept from one use to the next.
#ifndef PLIANT_RUNTIME_MEMORY_BLOCK_POOL_H_
#define PLIANT_RUNTIME_MEMORY_BLOCK_POOL_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/device.h"

namespace pliant::runtime {

using Block = std::unique_ptr<ral::Buffer>;

// Never owns more blocks than were in use at once: when none is large enough, the largest is
// replaced. So it stops allocating once it has seen the largest sizes.
class BlockPool {
 public:
  // With `exact`, for guard pages, every block is new and of just the size asked for. Rather than
  // own more than `limit` bytes, it drops its free blocks and leaves a new one no room to spare.
  BlockPool(ral::Device& device, bool exact, size_t limit)
      : device_(device), exact_(exact), limit_(limit) {}

  // Makes `block`, which may be null, hold at least `bytes`. Its contents are lost.
  absl::Status Reserve(Block& block, size_t bytes) {
    return block != nullptr && block->size() >= bytes && !exact_ ? absl::OkStatus()
                                                                 : Replace(block, bytes);
  }

  // The smallest free block that is large enough, or else a new one.
  absl::StatusOr<Block> Take(size_t bytes);
  // Accepts null.
  void GiveBack(Block block);

  size_t owned() const { return owned_; }

 private:
  absl::Status Replace(Block& block, size_t bytes);
  void DropFreeBlocks();

  ral::Device& device_;
  bool exact_;
  size_t limit_;
  size_t owned_ = 0;         // In use or free. Not counted with `exact`.
  std::vector<Block> free_;  // Smallest first
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_MEMORY_BLOCK_POOL_H_
