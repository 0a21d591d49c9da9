// Buffers that another process can map too.
#ifndef PLIANT_TESTS_AARCH64_SHARED_MEMORY_H_
#define PLIANT_TESTS_AARCH64_SHARED_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "ral/cpu/memory.h"
#include "ral/device.h"
#include "tests/aarch64/protocol.h"

namespace pliant::aarch64 {

// Thread-safe. Must outlive its buffers.
class SharedMemory {
 public:
  SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  ~SharedMemory();

  // Of the file that holds the buffers.
  int descriptor() const { return descriptor_; }

  // As ral::cpu::AllocateHostMemory with a guard, which must not be kNone.
  absl::StatusOr<std::unique_ptr<ral::Buffer>> Allocate(size_t bytes, ral::cpu::Guard guard);

  // Fails unless `address` is in a live buffer, or at its end.
  absl::StatusOr<PliantPlace> Find(const void* address) const;

 private:
  class SharedBuffer;

  void Forget(const std::byte* first_page);

  int descriptor_;
  mutable std::mutex mutex_;
  int64_t file_bytes_ = 0;
  std::map<const std::byte*, PliantPlace> places_;  // By each buffer's first page
};

}  // namespace pliant::aarch64

#endif  // PLIANT_TESTS_AARCH64_SHARED_MEMORY_H_
