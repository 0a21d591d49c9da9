#include "ral/vulkan/slabs.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

constexpr VkDeviceSize kLargestSharedPart = 1 << 20;
constexpr VkDeviceSize kLargestSlab = 16 << 20;
constexpr int kMostParts = 64;

}  // namespace

struct Slabs::Slab {
  explicit Slab(std::atomic<uint32_t>& counter) : allocations(counter) { ++allocations; }
  Slab(const Slab&) = delete;
  ~Slab() {
    memory.reset();
    --allocations;
  }

  std::atomic<uint32_t>& allocations;
  Owned<VkDeviceMemory> memory;
  std::byte* on_host = nullptr;
  std::atomic<uint64_t> free = 0;  // A bit for each part
};

absl::StatusOr<std::shared_ptr<Slabs::Slab>> Slabs::Allocate(VkDeviceSize part_bytes, int parts,
                                                             uint32_t type, bool is_mapped) {
  auto slab = std::make_shared<Slab>(allocations_);
  const uint32_t most = context_.description().limits.maxMemoryAllocationCount;
  if (allocations_ > most)
    return absl::ResourceExhaustedError(absl::StrCat("it allows only ", most, " allocations"));
  const Driver& driver = context_.driver();
  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                     part_bytes * parts, type};
  PLIANT_ASSIGN_OR_RETURN(slab->memory,
                          context_.Create(driver.vkFreeMemory, driver.vkAllocateMemory, &info));
  slab->free = UINT64_MAX >> (kMostParts - parts);
  if (!is_mapped) return slab;
  void* mapped = nullptr;
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.vkMapMemory, context_.device(), slab->memory.get(), 0,
                                     VK_WHOLE_SIZE, 0, &mapped));
  slab->on_host = static_cast<std::byte*>(mapped);
  return slab;
}

absl::StatusOr<Slabs::Part> Slabs::Take(const VkMemoryRequirements& needs, uint32_t type,
                                        bool is_mapped) {
  const VkDeviceSize bytes = std::bit_ceil(std::max(needs.size, needs.alignment));
  if (bytes > kLargestSharedPart) {
    PLIANT_ASSIGN_OR_RETURN(const auto whole, Allocate(needs.size, 1, type, is_mapped));
    return Part{whole, whole->memory.get(), 0, whole->on_host};
  }
  PLIANT_RETURN_IF_ERROR(context_.driver().home.Check());
  const std::scoped_lock lock(mutex_);
  std::vector<std::weak_ptr<Slab>>& slabs = shared_[{bytes, type, is_mapped}];
  std::shared_ptr<Slab> slab;
  std::erase_if(slabs, [&](const std::weak_ptr<Slab>& known) {
    const std::shared_ptr<Slab> living = known.lock();
    if (slab == nullptr && living != nullptr && living->free != 0) slab = living;
    return living == nullptr;
  });
  if (slab == nullptr) {
    const int parts = std::min(static_cast<int>(kLargestSlab / bytes), kMostParts);
    PLIANT_ASSIGN_OR_RETURN(slab, Allocate(bytes, parts, type, is_mapped));
    slabs.push_back(slab);
  }
  const int number = std::countr_zero(slab->free.load());
  const uint64_t bit = uint64_t{1} << number;
  slab->free &= ~bit;
  return Part{{slab.get(), [slab, bit](const void* /*part*/) { slab->free |= bit; }},
              slab->memory.get(),
              number * bytes,
              is_mapped ? slab->on_host + number * bytes : nullptr};
}

}  // namespace pliant::ral::vulkan
