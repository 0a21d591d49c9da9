// Copies a call's data between the host and a device, by way of pinned memory.
#ifndef PLIANT_RUNTIME_MEMORY_TRANSFERS_H_
#define PLIANT_RUNTIME_MEMORY_TRANSFERS_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "ral/device.h"

namespace pliant::runtime {

// A driver blocks the host in a copy that uses pageable memory. So each copy takes a slice of one
// pinned block, until the stream is next idle. The block grows to fit, and is then reused.
//
// A copy goes straight to the stream if the host's memory is pinned already, or if the block has
// no room for it and cannot grow.
class Transfers {
 public:
  // The size at which the block stops growing. The system cannot page it out.
  static constexpr size_t kMostPinnedBytes = size_t{16} << 20;

  Transfers(ral::Device& device, ral::Stream& stream) : device_(device), stream_(stream) {}

  // It may read `from` at once, so that must not be the target of a copy that is under way.
  absl::Status Upload(void* to, const void* from, size_t bytes);
  // `to` holds the data after the next call of StreamIsIdle.
  absl::Status Download(void* to, const void* from, size_t bytes);
  void StreamIsIdle();
  // Whether a copy may be using the host's memory.
  bool is_busy() const { return is_busy_; }

 private:
  struct Delivery {
    void* to;
    const std::byte* from;
    size_t bytes;
  };

  // Null if a copy of the `bytes` at `on_host` is to go straight to the stream.
  std::byte* TakeSlice(const void* on_host, size_t bytes);
  bool Grow(size_t bytes);

  ral::Device& device_;
  ral::Stream& stream_;
  // The last is the block. Any others have been outgrown, but copies still use them.
  std::vector<std::unique_ptr<ral::Buffer>> blocks_;
  size_t used_ = 0;
  bool is_busy_ = false;
  size_t most_bytes_ = kMostPinnedBytes;  // Less, once the device has refused to give more
  std::vector<Delivery> deliveries_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_MEMORY_TRANSFERS_H_
