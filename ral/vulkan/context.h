// A logical device with its one queue. Submissions are numbered, and complete in that order.
#ifndef PLIANT_RAL_VULKAN_CONTEXT_H_
#define PLIANT_RAL_VULKAN_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "ral/gpu/device_errors.h"
#include "ral/vulkan/description.h"

namespace pliant::ral::vulkan {

// Owns an object of a device's.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

// Any number of threads may use it.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Open(const Driver& driver,
                                                       Description description);

  Context(const Driver& driver, Description description)
      : driver_(driver), description_(std::move(description)) {}

  const Driver& driver() const { return driver_; }
  const Description& description() const { return description_; }
  VkDevice device() const { return device_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }  // That of every shader

  // Calls `create` with the device, the arguments and no allocator.
  template <typename Handle>
  absl::StatusOr<Owned<Handle>> Create(
      const gpu::Entry<void(VkDevice, Handle, const VkAllocationCallbacks*)>& destroy,
      const auto& create, auto... arguments) const {
    Handle handle = nullptr;
    absl::Status status = driver_.Call(create, device(), arguments..., nullptr, &handle);
    if (!status.ok()) return status;
    return Owned<Handle>(handle, [this, &destroy](Handle old) {
      if (driver_.home.IsCurrent()) destroy(device(), old, nullptr);
    });
  }

  // Ends the command buffer and submits it. Returns the submission's number, which is above 0.
  absl::StatusOr<uint64_t> Submit(VkCommandBuffer commands);
  // Says whether that submission has completed, after a wait of at most `nanoseconds`.
  absl::StatusOr<bool> Reaches(uint64_t submission, uint64_t nanoseconds);
  absl::Status Wait(uint64_t submission) { return Reaches(submission, UINT64_MAX).status(); }

 private:
  absl::Status Start();

  const Driver& driver_;
  Description description_;
  Owned<VkDevice> device_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkSemaphore> timeline_;
  gpu::Loss loss_;
  std::mutex mutex_;  // For the two below
  VkQueue queue_ = nullptr;
  uint64_t submissions_ = 0;
};

}  // namespace pliant::ral::vulkan

#endif  // PLIANT_RAL_VULKAN_CONTEXT_H_
