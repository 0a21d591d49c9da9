// Takes back the memory of outputs that their owners have destroyed, for later calls.
//
// A fresh page costs several times as much to fault in as to fill, and malloc returns large blocks
// to the system at once.
#ifndef PLIANT_RUNTIME_MEMORY_OUTPUT_POOL_H_
#define PLIANT_RUNTIME_MEMORY_OUTPUT_POOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/cpu/fork_safety.h"
#include "runtime/tensor.h"

namespace pliant::runtime {

// Thread-safe, and owned by a shared_ptr. Tensors may outlive it.
class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  // The free blocks are at most this many times what the outputs of one call have ever taken.
  static constexpr size_t kCallsKept = 3;

  OutputPool() = default;
  OutputPool(const OutputPool&) = delete;
  OutputPool& operator=(const OutputPool&) = delete;
  ~OutputPool();

  // A tensor of so many bytes, in a block at most twice as large. `bytes_in_call` is what its
  // call's outputs take so far, this one included.
  absl::StatusOr<Tensor> Allocate(int64_t bytes, int64_t bytes_in_call);
  void GiveBack(void* block, size_t capacity);

  size_t free_bytes() const;

 private:
  struct Block {
    void* address = nullptr;
    size_t capacity = 0;
  };

  Block TakeFree(size_t bytes, size_t bytes_in_call);

  std::mutex& mutex_ = ral::cpu::PickForkSafeMutex();
  std::vector<Block> free_;  // The oldest first
  size_t free_bytes_ = 0;
  size_t most_free_bytes_ = 0;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_MEMORY_OUTPUT_POOL_H_
