#include "ral/vulkan/stream.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "ral/gpu/gpu_stream.h"
#include "ral/vulkan/hazards.h"
#include "ral/vulkan/shader_abi.h"
#include "ral/vulkan/shaders.h"
#include "shape_analysis/status.h"

namespace pliant::ral::vulkan {
namespace {

// So many commands are submitted together, so that the device works while the host records.
constexpr int kCommandsInBatch = 64;
constexpr size_t kMostBatches = 8;
constexpr size_t kStagingBytes = 4 << 20;
constexpr uint32_t kMostBlockThreads = 1024;

class VulkanEvent final : public Event {
 public:
  VulkanEvent(const Device& device, Context& context, uint64_t submission)
      : device_(device), context_(context), submission_(submission) {}

  uint64_t submission() const { return submission_; }
  absl::Status Wait() const override { return context_.Wait(submission_); }
  absl::StatusOr<bool> Poll() const override { return context_.Reaches(submission_, 0); }
  void* HandleOn(const Device& device) const override {
    return &device == &device_ ? &context_ : nullptr;
  }

 private:
  const Device& device_;
  Context& context_;
  uint64_t submission_;
};

// One command buffer, with all that must last until it is done.
struct Batch {
  Owned<VkCommandPool> pool;
  VkCommandBuffer commands = nullptr;
  std::vector<std::shared_ptr<const void>> used;
  int count = 0;
  uint64_t submission = 0;
};

gpu::GridLimits LimitsOf(const VkPhysicalDeviceLimits& limits) {
  return {limits.maxComputeWorkGroupCount[0],
          std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0],
                    kMostBlockThreads}),
          limits.maxComputeSharedMemorySize};
}

// Each kernel that may fault counts as writing the record, so that the first to do so is reported.
std::vector<Access> AccessesOf(const gpu::Grid& grid) {
  const Footprint& footprint = grid.footprint;
  if (footprint.bytes.size() != grid.buffers.size()) return {kAnyAccess};
  std::vector<Access> accesses;
  if (footprint.may_fault)
    accesses.push_back({reinterpret_cast<uintptr_t>(grid.fault), sizeof(PliantGpuFault), true});
  for (size_t i = 0; i < grid.buffers.size(); ++i) {
    accesses.push_back({reinterpret_cast<uintptr_t>(grid.buffers[i]),
                        static_cast<uint64_t>(footprint.bytes[i]), i >= footprint.inputs});
  }
  return accesses;
}

Access AccessAt(const Place& place, size_t bytes, bool writes) {
  return {place.allocation->on_device + place.offset, bytes, writes};
}

// A barrier comes before each command that depends on an earlier one, and ends each batch. That one
// also holds back what other streams submit later, which is all that waiting for an event takes.
class VulkanStream final : public gpu::GpuStream {
 public:
  VulkanStream(const Device& device, Context& context, const Memory& memory)
      : GpuStream(LimitsOf(context.description().limits)),
        device_(device),
        context_(context),
        driver_(context.driver()),
        memory_(memory) {}
  ~VulkanStream() override { Wait().IgnoreError(); }

  // A failure loses the device, which the next wait reports.
  void Flush() override { Submit().IgnoreError(); }

  absl::StatusOr<std::unique_ptr<Event>> RecordEvent() override {
    PLIANT_RETURN_IF_ERROR(Submit());
    return std::make_unique<VulkanEvent>(device_, context_, last_submission_);
  }

  absl::Status WaitFor(const Event& event) override {
    if (event.HandleOn(device_) == nullptr) return event.Wait();
    // Even if no work follows, the next wait must be for the event too.
    last_submission_ =
        std::max(last_submission_, static_cast<const VulkanEvent&>(event).submission());
    return absl::OkStatus();
  }

 protected:
  absl::Status SubmitGrid(Function function, const gpu::Grid& grid) override {
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    PLIANT_ASSIGN_OR_RETURN(
        Pipeline pipeline,
        static_cast<Shader*>(function.handle)->PipelineFor(grid.block_threads, grid.scratch_bytes));
    std::array<uint64_t, PLIANT_GPU_BUFFERS_AND_SCALARS + 3> arguments = {};
    uint32_t count = 0;
    for (void* buffer : grid.buffers) arguments[count++] = reinterpret_cast<uintptr_t>(buffer);
    for (const int64_t scalar : grid.scalars) arguments[count++] = scalar;
    arguments[count++] = reinterpret_cast<uintptr_t>(grid.fault);
    if (const uint32_t direct = DirectArguments(count); direct < count) {
      PLIANT_ASSIGN_OR_RETURN(const Place rest, Stage((count - direct) * sizeof(uint64_t)));
      std::memcpy(OnHost(rest), &arguments[direct], (count - direct) * sizeof(uint64_t));
      arguments[direct] = rest.allocation->on_device + rest.offset;
    }
    return Record(AccessesOf(grid), [&](Batch& batch) {
      for (void* buffer : grid.buffers) {
        if (std::optional<Place> place = memory_.Find(buffer, Side::kDevice))
          batch.used.push_back(std::move(place->allocation));
      }
      driver_.vkCmdBindPipeline(batch.commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.get());
      driver_.vkCmdPushConstants(batch.commands, context_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 kPushedArguments * sizeof(uint64_t), arguments.data());
      driver_.vkCmdDispatch(batch.commands, grid.blocks, 1, 1);
      batch.used.push_back(std::move(pipeline));
    });
  }

  absl::Status SubmitCopy(CopyKind kind, void* to, const void* from, size_t bytes) override {
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    const bool uploads = kind == CopyKind::kHostToDevice;
    const bool downloads = kind == CopyKind::kDeviceToHost;
    const std::optional<Place> source = memory_.Find(from, uploads ? Side::kHost : Side::kDevice);
    const std::optional<Place> target = memory_.Find(to, downloads ? Side::kHost : Side::kDevice);
    if (source && target) return RecordCopy(*target, *source, bytes);
    if (uploads && target) return Upload(*target, static_cast<const std::byte*>(from), bytes);
    if (downloads && source) return Download(static_cast<std::byte*>(to), *source, bytes);
    return NotOnDevice();
  }

  // The command fills only whole words, so the ends are uploaded.
  absl::Status SubmitFill(void* to, uint8_t value, size_t bytes) override {
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    const std::optional<Place> start = memory_.Find(to, Side::kDevice);
    if (!start) return NotOnDevice();
    const uint32_t word = value * 0x01010101U;
    const auto* pattern = reinterpret_cast<const std::byte*>(&word);
    const size_t head = std::min(-start->offset % sizeof word, bytes);
    const size_t middle = (bytes - head) / sizeof word * sizeof word;
    PLIANT_RETURN_IF_ERROR(Upload(*start, pattern, head));
    PLIANT_RETURN_IF_ERROR(
        Upload({start->allocation, start->offset + head + middle}, pattern, bytes - head - middle));
    if (middle == 0) return absl::OkStatus();
    return Record({AccessAt({start->allocation, start->offset + head}, middle, true)},
                  [&](Batch& batch) {
                    driver_.vkCmdFillBuffer(batch.commands, start->allocation->buffer.get(),
                                            start->offset + head, middle, word);
                    batch.used.push_back(start->allocation);
                  });
  }

  absl::Status Wait() override {
    const absl::Status submitted = Submit();
    const absl::Status waited = context_.Wait(last_submission_);
    for (Batch& batch : submitted_) batch.used.clear();
    staged_bytes_ = 0;
    return waited.ok() ? submitted : waited;
  }

 private:
  static absl::Status NotOnDevice() {
    return absl::InvalidArgumentError("a copy or a fill has an address that is not the device's");
  }

  static std::byte* OnHost(const Place& place) { return place.allocation->on_host + place.offset; }

  // Memory that both sides reach, which is this stream's until it next waits.
  absl::StatusOr<Place> Stage(size_t bytes) {
    constexpr size_t kAlignment = 16;
    if (staging_ == nullptr) {
      PLIANT_ASSIGN_OR_RETURN(staging_, memory_.Reserve(kStagingBytes, Side::kHost));
    }
    if (staged_bytes_ + bytes > kStagingBytes) PLIANT_RETURN_IF_ERROR(Wait());
    Place place = {staging_, staged_bytes_};
    staged_bytes_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return place;
  }

  // For the host's ordinary memory. A download to that has always ended, so it can be read at once.
  absl::Status Upload(Place to, const std::byte* from, size_t bytes) {
    for (size_t done = 0, part = 0; done < bytes; done += part, to.offset += part) {
      part = std::min(bytes - done, kStagingBytes);
      PLIANT_ASSIGN_OR_RETURN(const Place staged, Stage(part));
      std::memcpy(OnHost(staged), from + done, part);
      PLIANT_RETURN_IF_ERROR(RecordCopy(to, staged, part));
    }
    return absl::OkStatus();
  }

  absl::Status Download(std::byte* to, Place from, size_t bytes) {
    for (size_t done = 0, part = 0; done < bytes; done += part, from.offset += part) {
      part = std::min(bytes - done, kStagingBytes);
      PLIANT_ASSIGN_OR_RETURN(const Place staged, Stage(part));
      PLIANT_RETURN_IF_ERROR(RecordCopy(staged, from, part));
      PLIANT_RETURN_IF_ERROR(Wait());
      std::memcpy(to + done, OnHost(staged), part);
    }
    return absl::OkStatus();
  }

  absl::Status RecordCopy(const Place& to, const Place& from, size_t bytes) {
    return Record({AccessAt(to, bytes, true), AccessAt(from, bytes, false)}, [&](Batch& batch) {
      const VkBufferCopy region = {from.offset, to.offset, bytes};
      driver_.vkCmdCopyBuffer(batch.commands, from.allocation->buffer.get(),
                              to.allocation->buffer.get(), 1, &region);
      batch.used.insert(batch.used.end(), {from.allocation, to.allocation});
    });
  }

  absl::Status Record(absl::Span<const Access> accesses, const auto& command) {
    if (open_.count == 0) PLIANT_RETURN_IF_ERROR(Begin());
    if (hazards_.NeedsBarrier(accesses)) RecordBarrier();
    command(open_);
    return ++open_.count < kCommandsInBatch ? absl::OkStatus() : Submit();
  }

  void RecordBarrier() {
    constexpr VkPipelineStageFlags kStages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    constexpr VkMemoryBarrier kBarrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                          .srcAccessMask = kWrites,
                                          .dstAccessMask = kWrites | VK_ACCESS_SHADER_READ_BIT |
                                                           VK_ACCESS_TRANSFER_READ_BIT |
                                                           VK_ACCESS_HOST_READ_BIT};
    driver_.vkCmdPipelineBarrier(open_.commands, kStages, kStages | VK_PIPELINE_STAGE_HOST_BIT, 0,
                                 1, &kBarrier, 0, nullptr, 0, nullptr);
  }

  // Takes the oldest batch again if it is done, or if there are too many.
  absl::Status Begin() {
    if (!submitted_.empty()) {
      const uint64_t patience = submitted_.size() < kMostBatches ? 0 : UINT64_MAX;
      PLIANT_ASSIGN_OR_RETURN(const bool is_done,
                              context_.Reaches(submitted_.front().submission, patience));
      if (is_done) {
        open_ = {std::move(submitted_.front().pool), submitted_.front().commands};
        submitted_.pop_front();
      }
    }
    if (open_.commands == nullptr) PLIANT_RETURN_IF_ERROR(CreateBatch());
    PLIANT_RETURN_IF_ERROR(
        driver_.Call(driver_.vkResetCommandPool, context_.device(), open_.pool.get(), 0));
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return driver_.Call(driver_.vkBeginCommandBuffer, open_.commands, &info);
  }

  absl::Status CreateBatch() {
    const VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
        .queueFamilyIndex = context_.description().compute_family.value_or(0)};
    PLIANT_ASSIGN_OR_RETURN(open_.pool, context_.Create(driver_.vkDestroyCommandPool,
                                                        driver_.vkCreateCommandPool, &pool));
    const VkCommandBufferAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = open_.pool.get(),
        .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
        .commandBufferCount = 1};
    return driver_.Call(driver_.vkAllocateCommandBuffers, context_.device(), &info,
                        &open_.commands);
  }

  absl::Status Submit() {
    if (open_.count == 0) return absl::OkStatus();
    PLIANT_RETURN_IF_ERROR(driver_.home.Check());
    RecordBarrier();
    hazards_.Clear();
    Batch batch = std::exchange(open_, {});
    PLIANT_ASSIGN_OR_RETURN(batch.submission, context_.Submit(batch.commands));
    last_submission_ = batch.submission;
    submitted_.push_back(std::move(batch));
    return absl::OkStatus();
  }

  const Device& device_;
  Context& context_;
  const Driver& driver_;
  const Memory& memory_;
  std::shared_ptr<const Allocation> staging_;
  size_t staged_bytes_ = 0;
  Batch open_;
  Hazards hazards_;
  std::deque<Batch> submitted_;  // The oldest first
  uint64_t last_submission_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> CreateStream(Device& device, Context& context,
                                                     const Memory& memory) {
  auto stream = std::make_unique<VulkanStream>(device, context, memory);
  PLIANT_RETURN_IF_ERROR(stream->AllocateFault(device));
  return stream;
}

}  // namespace pliant::ral::vulkan
