#include "runtime/memory/output_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "ral/kernel_abi.h"

namespace pliant::runtime {
namespace {

// Smaller blocks stay in malloc's own caches.
constexpr int64_t kLeastPooledBytes = 16 << 10;
constexpr size_t kHugePageBytes = 2 << 20;

// A decoder's cache is a little longer at each call.
size_t WithRoomToGrow(size_t bytes) { return bytes + bytes / 4; }

// Only pages that the tensor covers whole are asked to be huge, so that none is wasted.
void* NewBlock(size_t capacity, size_t bytes) {
  auto* block = static_cast<std::byte*>(std::malloc(capacity + PLIANT_BUFFER_ALIGNMENT));
  if (block == nullptr) return nullptr;
  std::byte* first = __builtin_align_up(block, kHugePageBytes);
  const std::byte* last = __builtin_align_down(block + bytes, kHugePageBytes);
  if (first < last) madvise(first, last - first, MADV_HUGEPAGE);
  return block;
}

}  // namespace

OutputPool::~OutputPool() {
  for (const Block& block : free_) std::free(block.address);
}

OutputPool::Block OutputPool::TakeFree(size_t bytes, size_t bytes_in_call) {
  const std::scoped_lock lock(mutex_);
  most_free_bytes_ = std::max(most_free_bytes_, kCallsKept * bytes_in_call);
  // The newest is the likeliest to be in the cache.
  const auto found = std::find_if(free_.rbegin(), free_.rend(), [&](const Block& block) {
    return bytes <= block.capacity && block.capacity / 2 <= bytes;
  });
  if (found == free_.rend()) return {};
  const Block block = *found;
  free_.erase(std::next(found).base());
  free_bytes_ -= block.capacity;
  return block;
}

absl::StatusOr<Tensor> OutputPool::Allocate(int64_t bytes, int64_t bytes_in_call) {
  if (bytes < kLeastPooledBytes) return Tensor::Allocate(DType::kUInt8, {bytes});
  Block block = TakeFree(bytes, bytes_in_call);
  if (block.address == nullptr) {
    block = {NewBlock(WithRoomToGrow(bytes), bytes), WithRoomToGrow(bytes)};
  }
  if (block.address == nullptr) return Tensor::Allocate(DType::kUInt8, {bytes});
  return Tensor(DType::kUInt8, {bytes}, bytes, {block.address, {weak_from_this(), block.capacity}});
}

void OutputPool::GiveBack(void* block, size_t capacity) {
  std::unique_lock lock(mutex_);
  free_.push_back({block, capacity});
  free_bytes_ += capacity;
  while (free_bytes_ > most_free_bytes_) {
    const Block oldest = free_.front();
    free_.erase(free_.begin());
    free_bytes_ -= oldest.capacity;
    // Unmapping a large block is slow, and other calls should not wait for it.
    lock.unlock();
    std::free(oldest.address);
    lock.lock();
  }
}

size_t OutputPool::free_bytes() const {
  const std::scoped_lock lock(mutex_);
  return free_bytes_;
}

}  // namespace pliant::runtime
