#include "runtime/memory/transfers.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "shape_analysis/status.h"

namespace pliant::runtime {
namespace {

constexpr size_t kLeastPinnedBytes = 64 << 10;
constexpr size_t kSliceAlignment = 256;

}  // namespace

absl::Status Transfers::Upload(void* to, const void* from, size_t bytes) {
  is_busy_ |= bytes > 0;
  if (std::byte* slice = TakeSlice(from, bytes)) from = std::memcpy(slice, from, bytes);
  return stream_.Copy(ral::CopyKind::kHostToDevice, to, from, bytes);
}

absl::Status Transfers::Download(void* to, const void* from, size_t bytes) {
  is_busy_ |= bytes > 0;
  std::byte* slice = TakeSlice(to, bytes);
  if (slice == nullptr) return stream_.Copy(ral::CopyKind::kDeviceToHost, to, from, bytes);
  PLIANT_RETURN_IF_ERROR(stream_.Copy(ral::CopyKind::kDeviceToHost, slice, from, bytes));
  deliveries_.push_back({to, slice, bytes});
  return absl::OkStatus();
}

void Transfers::StreamIsIdle() {
  for (const auto& [to, from, bytes] : deliveries_) std::memcpy(to, from, bytes);
  deliveries_.clear();
  if (blocks_.size() > 1) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
  used_ = 0;
  is_busy_ = false;
}

std::byte* Transfers::TakeSlice(const void* on_host, size_t bytes) {
  if (bytes == 0 || bytes > most_bytes_ - used_ || !device_.IsPageable(on_host)) return nullptr;
  // A new block's slices start where the old one's ended, so the next call fits in it alone.
  const size_t end = used_ + (bytes + kSliceAlignment - 1) / kSliceAlignment * kSliceAlignment;
  if ((blocks_.empty() || end > blocks_.back()->size()) && !Grow(end)) return nullptr;
  return blocks_.back()->address() + std::exchange(used_, end);
}

bool Transfers::Grow(size_t bytes) {
  absl::StatusOr<std::unique_ptr<ral::Buffer>> block =
      device_.AllocatePinned(std::bit_ceil(std::max(bytes, kLeastPinnedBytes)));
  if (!block.ok()) {
    most_bytes_ = blocks_.empty() ? 0 : blocks_.back()->size();
    return false;
  }
  blocks_.push_back(*std::move(block));
  return true;
}

}  // namespace pliant::runtime
