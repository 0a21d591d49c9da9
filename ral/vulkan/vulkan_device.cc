#include "ral/vulkan/vulkan_device.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "ral/vulkan/memory.h"
#include "ral/vulkan/shaders.h"
#include "ral/vulkan/stream.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

class VulkanDevice final : public Device {
 public:
  explicit VulkanDevice(std::unique_ptr<Context> context)
      : context_(std::move(context)), memory_(*context_) {}

  Properties properties() const override {
    const Description& device = context_->description();
    VkDeviceSize bytes = 0;
    for (const VkMemoryHeap& heap :
         absl::Span(device.memory.memoryHeaps, device.memory.memoryHeapCount)) {
      if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max(bytes, heap.size);
    }
    return {.units = device.units,
            .scratch_bytes = device.limits.maxComputeSharedMemorySize,
            .abilities = {{kMatricesAbility, (device.options & kMatrices) != 0},
                          {kDotProductsAbility, (device.options & kDotProducts) != 0}},
            .memory_bytes = static_cast<int64_t>(bytes),
            .is_software = device.type == VK_PHYSICAL_DEVICE_TYPE_CPU,
            .name = device.name};
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t bytes) override {
    return memory_.Allocate(bytes, Side::kDevice);
  }

  absl::StatusOr<std::unique_ptr<Buffer>> AllocatePinned(size_t bytes) override {
    return memory_.Allocate(bytes, Side::kHost);
  }

  bool IsPageable(const void* address) const override {
    return context_->driver().home.IsCurrent() && !memory_.Find(address, Side::kHost);
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Import(const void* data, size_t bytes) override {
    PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, Allocate(bytes));
    const std::scoped_lock lock(mutex_);
    if (uploads_ == nullptr) {
      PLIANT_ASSIGN_OR_RETURN(uploads_, CreateStream());
    }
    PLIANT_RETURN_IF_ERROR(uploads_->Copy(CopyKind::kHostToDevice, buffer->address(), data, bytes));
    PLIANT_RETURN_IF_ERROR(uploads_->Synchronize().status());
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<Module>> Load(const Code& code) override {
    return LoadShaders(*context_, code);
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return vulkan::CreateStream(*this, *context_, memory_);
  }

 private:
  std::unique_ptr<Context> context_;
  Memory memory_;
  std::mutex mutex_;  // For `uploads_`
  std::unique_ptr<Stream> uploads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(int number,
                                                     absl::Span<const std::string> features) {
  PLIANT_ASSIGN_OR_RETURN(const Driver* driver, Driver::Open());
  PLIANT_ASSIGN_OR_RETURN(std::vector<Description> all, DescribeDevices(*driver));
  PLIANT_ASSIGN_OR_RETURN(Description chosen, ChooseDevice(std::move(all), number, features));
  PLIANT_ASSIGN_OR_RETURN(std::unique_ptr<Context> context,
                          Context::Open(*driver, std::move(chosen)));
  return std::make_unique<VulkanDevice>(std::move(context));
}

}  // namespace pliant::ral::vulkan
