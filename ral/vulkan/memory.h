// A device's allocations. The RAL knows memory by its address, and Vulkan's commands by its buffer.
#ifndef PLIANT_RAL_VULKAN_MEMORY_H_
#define PLIANT_RAL_VULKAN_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "ral/device.h"
#include "ral/vulkan/context.h"
#include "ral/vulkan/slabs.h"

namespace pliant::ral::vulkan {

enum class Side { kDevice, kHost };

// One buffer, and the memory behind it. Work that uses it shares it until that is done.
struct Allocation {
  std::shared_ptr<const void> memory;
  Owned<VkBuffer> buffer;
  size_t bytes = 0;
  VkDeviceAddress on_device = 0;
  std::byte* on_host = nullptr;  // Null unless it was made for the host
};

struct Place {
  std::shared_ptr<const Allocation> allocation;
  size_t offset = 0;
};

// Any number of threads may use it.
class Memory {
 public:
  explicit Memory(const Context& context) : context_(context), slabs_(context) {}

  // The host's kind is mapped, and coherent with the device.
  absl::StatusOr<std::shared_ptr<const Allocation>> Reserve(size_t bytes, Side side) const;
  // The same as a buffer with an address of that side, which Find then knows.
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes, Side side);
  std::optional<Place> Find(const void* address, Side side) const;

 private:
  class Listed;

  const Context& context_;
  mutable Slabs slabs_;
  mutable std::mutex mutex_;
  // For each side, by their start there
  std::map<uintptr_t, std::shared_ptr<const Allocation>> known_[2];
};

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_MEMORY_H_
