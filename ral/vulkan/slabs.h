// A device may allow only 4,096 allocations, so small buffers share them.
#ifndef PLIANT_RAL_VULKAN_SLABS_H_
#define PLIANT_RAL_VULKAN_SLABS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "ral/vulkan/context.h"

namespace pliant::ral::vulkan {

// Any number of threads may use it. It must outlive its parts.
class Slabs {
 public:
  struct Part {
    std::shared_ptr<const void> owner;  // The part is given back when the last copy of this goes.
    VkDeviceMemory memory = nullptr;
    VkDeviceSize offset = 0;
    std::byte* on_host = nullptr;  // If it is mapped
  };

  explicit Slabs(const Context& context) : context_(context) {}

  absl::StatusOr<Part> Take(const VkMemoryRequirements& needs, uint32_t type, bool is_mapped);

 private:
  // One allocation, in equal parts. It is freed with the last of them.
  struct Slab;

  absl::StatusOr<std::shared_ptr<Slab>> Allocate(VkDeviceSize part_bytes, int parts, uint32_t type,
                                                 bool is_mapped);

  const Context& context_;
  std::atomic<uint32_t> allocations_ = 0;
  std::mutex mutex_;  // Giving a part back needs none.
  std::map<std::tuple<VkDeviceSize, uint32_t, bool>, std::vector<std::weak_ptr<Slab>>> shared_;
};

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_SLABS_H_
