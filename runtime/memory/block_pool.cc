#include "runtime/memory/block_pool.h"

#include <algorithm>
#include <utility>

#include "shape_analysis/status.h"

namespace pliant::runtime {

void BlockPool::DropFreeBlocks() {
  for (const Block& unused : free_) owned_ -= unused->size();
  free_.clear();
}

absl::Status BlockPool::Replace(Block& block, size_t bytes) {
  // Growing by half keeps a run of ever longer inputs from allocating at each call.
  const size_t old = block == nullptr || exact_ ? 0 : block->size();
  size_t generous = old + old / 2;
  block.reset();
  owned_ -= old;
  if (owned_ + std::max(bytes, generous) > limit_) {
    generous = 0;
    DropFreeBlocks();
  }
  absl::StatusOr<Block> grown = device_.Allocate(std::max(bytes, generous));
  if (!grown.ok() && (generous > bytes || !free_.empty())) {
    DropFreeBlocks();
    grown = device_.Allocate(bytes);
  }
  if (!grown.ok()) return grown.status();
  block = *std::move(grown);
  if (!exact_) owned_ += block->size();
  return absl::OkStatus();
}

absl::StatusOr<Block> BlockPool::Take(size_t bytes) {
  Block block;
  if (!free_.empty()) {
    const auto best =
        std::ranges::lower_bound(free_.begin(), free_.end() - 1, bytes, {}, &ral::Buffer::size);
    block = std::move(*best);
    free_.erase(best);
  }
  PLIANT_RETURN_IF_ERROR(Reserve(block, bytes));
  return block;
}

void BlockPool::GiveBack(Block block) {
  if (block == nullptr || exact_) return;
  const auto place = std::ranges::lower_bound(free_, block->size(), {}, &ral::Buffer::size);
  free_.insert(place, std::move(block));
}

}  // namespace pliant::runtime
