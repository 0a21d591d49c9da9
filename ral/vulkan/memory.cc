#include "ral/vulkan/memory.h"

#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// A driver lists the plainest type first among those with the same properties.
std::optional<uint32_t> TypeWith(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed,
                                 VkMemoryPropertyFlags wanted) {
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((allowed >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted)
      return type;
  }
  return std::nullopt;
}

// Vulkan promises a buffer both a local type and a coherent one. The host reads a cached one
// faster.
uint32_t TypeFor(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed, Side side) {
  if (side == Side::kDevice)
    return TypeWith(memory, allowed, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT).value_or(0);
  return TypeWith(memory, allowed, kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
      .value_or(TypeWith(memory, allowed, kMapped).value_or(0));
}

}  // namespace

class Memory::Listed final : public Buffer {
 public:
  Listed(Memory& memory, Side side, uintptr_t start, size_t bytes)
      : Buffer(std::bit_cast<void*>((start + kSlack - 1) / kSlack * kSlack), bytes),
        memory_(memory),
        side_(side),
        start_(start) {}

  ~Listed() override {
    if (!memory_.context_.driver().home.IsCurrent()) return;  // The lock may be held for ever.
    const std::scoped_lock lock(memory_.mutex_);
    memory_.known_[static_cast<int>(side_)].erase(start_);
  }

  // Room to align the start, and to keep the address of the end inside the allocation.
  static constexpr size_t kSlack = PLIANT_BUFFER_ALIGNMENT;

 private:
  Memory& memory_;
  Side side_;
  uintptr_t start_;
};

absl::StatusOr<std::shared_ptr<const Allocation>> Memory::Reserve(size_t bytes, Side side) const {
  const Driver& driver = context_.driver();
  auto made = std::make_shared<Allocation>();
  made->bytes = bytes;
  const VkBufferCreateInfo buffer = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  PLIANT_ASSIGN_OR_RETURN(made->buffer,
                          context_.Create(driver.vkDestroyBuffer, driver.vkCreateBuffer, &buffer));
  VkMemoryRequirements needs;
  driver.vkGetBufferMemoryRequirements(context_.device(), made->buffer.get(), &needs);
  const VkPhysicalDeviceMemoryProperties& kinds = context_.description().memory;
  const uint32_t type = TypeFor(kinds, needs.memoryTypeBits, side);
  const VkDeviceSize heap = kinds.memoryHeaps[kinds.memoryTypes[type].heapIndex].size;
  if (needs.size > heap) return absl::ResourceExhaustedError(absl::StrCat("its heap has ", heap));
  PLIANT_ASSIGN_OR_RETURN(const Slabs::Part part, slabs_.Take(needs, type, side == Side::kHost));
  made->memory = part.owner;
  made->on_host = part.on_host;
  PLIANT_RETURN_IF_ERROR(driver.Call(driver.vkBindBufferMemory, context_.device(),
                                     made->buffer.get(), part.memory, part.offset));
  const VkBufferDeviceAddressInfo address = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = made->buffer.get()};
  made->on_device = driver.vkGetBufferDeviceAddress(context_.device(), &address);
  return made;
}

absl::StatusOr<std::unique_ptr<Buffer>> Memory::Allocate(size_t bytes, Side side) {
  const Description& device = context_.description();
  const uint64_t most = device.largest_allocation - Listed::kSlack;
  auto made = bytes <= most
                  ? Reserve(bytes + Listed::kSlack, side)
                  : absl::ResourceExhaustedError(absl::StrCat("its largest allocation is ", most));
  if (!made.ok()) return gpu::CannotAllocate(bytes, device.name, made.status());
  const uintptr_t start =
      side == Side::kHost ? reinterpret_cast<uintptr_t>((*made)->on_host) : (*made)->on_device;
  const std::scoped_lock lock(mutex_);
  known_[static_cast<int>(side)][start] = *std::move(made);
  return std::make_unique<Listed>(*this, side, start, bytes);
}

std::optional<Place> Memory::Find(const void* address, Side side) const {
  const auto at = reinterpret_cast<uintptr_t>(address);
  const std::scoped_lock lock(mutex_);
  const auto& known = known_[static_cast<int>(side)];
  const auto after = known.upper_bound(at);
  if (after == known.begin()) return std::nullopt;
  const auto& [start, allocation] = *std::prev(after);
  if (at - start >= allocation->bytes) return std::nullopt;
  return Place{allocation, at - start};
}

}  // namespace pliant::ral::vulkan
