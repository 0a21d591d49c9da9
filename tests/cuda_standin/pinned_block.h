// Pinned memory on the host.
#ifndef PLIANT_TESTS_CUDA_STANDIN_PINNED_BLOCK_H_
#define PLIANT_TESTS_CUDA_STANDIN_PINNED_BLOCK_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstring>
#include <new>

#include "tests/cuda_standin/memory.h"

namespace pliant::standin {

// The child of a fork does not inherit it, so one that touches it crashes.
class PinnedBlock {
 public:
  explicit PinnedBlock(size_t size)
      : data_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        size_(size) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    madvise(data_, size_, MADV_DONTFORK);
    std::memset(data_, kGarbage, size_);
  }
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;
  ~PinnedBlock() { munmap(data_, size_); }

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  void* data_;
  size_t size_;
};

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_PINNED_BLOCK_H_
