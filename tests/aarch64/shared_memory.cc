#include "tests/aarch64/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <iterator>
#include <utility>

#include "shape_analysis/status.h"

namespace pliant::aarch64 {

// A guarded host buffer, whose pages have been replaced by some of the file's.
class SharedMemory::SharedBuffer final : public ral::Buffer {
 public:
  SharedBuffer(SharedMemory& owner, std::unique_ptr<ral::Buffer> host, const std::byte* first_page)
      : Buffer(host->address(), host->size()),
        owner_(owner),
        host_(std::move(host)),
        first_page_(first_page) {}
  ~SharedBuffer() override { owner_.Forget(first_page_); }

 private:
  SharedMemory& owner_;
  std::unique_ptr<ral::Buffer> host_;
  const std::byte* first_page_;
};

SharedMemory::SharedMemory() : descriptor_(memfd_create("pliant-buffers", MFD_CLOEXEC)) {
  PLIANT_CHECK(descriptor_ >= 0);
}

SharedMemory::~SharedMemory() { close(descriptor_); }

absl::StatusOr<std::unique_ptr<ral::Buffer>> SharedMemory::Allocate(size_t bytes,
                                                                    ral::cpu::Guard guard) {
  PLIANT_CHECK(guard != ral::cpu::Guard::kNone);
  PLIANT_ASSIGN_OR_RETURN(auto host, ral::cpu::AllocateHostMemory(bytes, guard));
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::byte* first = __builtin_align_down(host->address(), page);
  const int64_t span = __builtin_align_up(host->address() + bytes, page) - first;

  const std::scoped_lock lock(mutex_);
  if (span > 0) {
    if (ftruncate(descriptor_, file_bytes_ + span) != 0 ||
        mmap(first, span, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_,
             file_bytes_) == MAP_FAILED) {
      return absl::ErrnoToStatus(errno, "cannot share a buffer");
    }
    std::memset(first, 0xFF, span);
  }
  places_[first] = {.file_offset = file_bytes_, .bytes = span};
  file_bytes_ += span;
  return std::make_unique<SharedBuffer>(*this, std::move(host), first);
}

absl::StatusOr<PliantPlace> SharedMemory::Find(const void* address) const {
  const auto* byte = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(mutex_);
  if (const auto next = places_.upper_bound(byte); next != places_.begin()) {
    auto [first, place] = *std::prev(next);
    place.start = byte - first;
    if (place.start <= place.bytes) return place;
  }
  return absl::InvalidArgumentError("a kernel was given memory that its device did not allocate");
}

// No offset is used twice, so the file only grows, but its holes take no memory.
void SharedMemory::Forget(const std::byte* first_page) {
  const std::scoped_lock lock(mutex_);
  const PliantPlace place = places_.extract(first_page).mapped();
  if (place.bytes == 0) return;
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, place.file_offset,
            place.bytes);
}

}  // namespace pliant::aarch64
