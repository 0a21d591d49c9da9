#include "ral/cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"

namespace pliant::ral::cpu {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kLargeBlockBytes = kHugePageBytes / 4;

size_t RoundUp(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

class HeapBuffer final : public Buffer {
 public:
  using Buffer::Buffer;
  ~HeapBuffer() override { std::free(address()); }
};

// A part of a mapping, which it owns.
class MappedBuffer final : public Buffer {
 public:
  MappedBuffer(absl::Span<std::byte> mapping, std::byte* data, size_t size)
      : Buffer(data, size), mapping_(mapping) {}
  ~MappedBuffer() override { munmap(mapping_.data(), mapping_.size()); }

 private:
  absl::Span<std::byte> mapping_;
};

// Empty on failure.
absl::Span<std::byte> Map(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return {};
  return {static_cast<std::byte*>(data), bytes};
}

// These return null on failure.

std::unique_ptr<Buffer> AllocateSmall(size_t bytes) {
  void* data = std::aligned_alloc(PLIANT_BUFFER_ALIGNMENT,
                                  RoundUp(std::max<size_t>(bytes, 1), PLIANT_BUFFER_ALIGNMENT));
  return data == nullptr ? nullptr : std::make_unique<HeapBuffer>(data, bytes);
}

std::unique_ptr<Buffer> AllocateLarge(size_t bytes) {
  const size_t rounded = RoundUp(bytes, kHugePageBytes);
  const absl::Span<std::byte> mapping = Map(rounded + kHugePageBytes);
  if (mapping.empty()) return nullptr;
  std::byte* data = __builtin_align_up(mapping.data(), kHugePageBytes);
  madvise(data, rounded, MADV_HUGEPAGE);
  return std::make_unique<MappedBuffer>(mapping, data, bytes);
}

std::unique_ptr<Buffer> AllocateGuarded(size_t bytes, Guard guard) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t rounded = RoundUp(bytes, page);
  const absl::Span<std::byte> mapping = Map(page + rounded + page);
  if (mapping.empty()) return nullptr;
  std::byte* begin = mapping.data() + page;
  std::byte* end = begin + rounded;
  auto buffer =
      std::make_unique<MappedBuffer>(mapping, guard == Guard::kAfter ? end - bytes : begin, bytes);
  if (mprotect(mapping.data(), page, PROT_NONE) != 0 || mprotect(end, page, PROT_NONE) != 0) {
    return nullptr;
  }
  std::memset(begin, 0xFF, rounded);
  return buffer;
}

std::unique_ptr<Buffer> Allocate(size_t bytes, Guard guard) {
  if (bytes > std::numeric_limits<int64_t>::max()) return nullptr;  // Rounding could wrap.
  if (guard != Guard::kNone) return AllocateGuarded(bytes, guard);
  return bytes < kLargeBlockBytes ? AllocateSmall(bytes) : AllocateLarge(bytes);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Buffer>> AllocateHostMemory(size_t bytes, Guard guard) {
  if (std::unique_ptr<Buffer> buffer = Allocate(bytes, guard)) return buffer;
  return absl::ResourceExhaustedError(
      absl::StrCat("out of memory: cannot allocate ", bytes, " bytes"));
}

}  // namespace pliant::ral::cpu
