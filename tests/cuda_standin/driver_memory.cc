// The entry points that allocate, copy and describe memory.
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "tests/cuda_standin/context.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"

namespace pliant::standin {
namespace {

constexpr unsigned kHostMemoryType = 1;
constexpr unsigned kDeviceMemoryType = 2;
constexpr int kNoOrdinal = -2;

Outcome FreedTooSoon() {
  return {kIllegalAddress, "a copy or a fill uses memory that was freed before it could run"};
}

bool IsOnDevice(Context& context, uint64_t address, size_t bytes) {
  return context.memory.Resolve(address, bytes) != nullptr;
}

bool IsOnHost(const void* pointer) {
  return pointer != nullptr && !Memory::IsDeviceAddress(reinterpret_cast<uintptr_t>(pointer));
}

// The pinned block that holds `address`, or null.
std::shared_ptr<PinnedBlock> FindPinned(const Context& context, uintptr_t address) {
  auto found = context.pinned.upper_bound(address);
  if (found == context.pinned.begin()) return nullptr;
  const auto& [start, block] = *--found;
  return address - start < block->size() ? block : nullptr;
}

// The host's side of a copy.
class HostRange {
 public:
  HostRange(const Context& context, const void* pointer, size_t bytes) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const std::shared_ptr<PinnedBlock> block = FindPinned(context, address);
    block_ = block;
    is_pinned_ = block != nullptr;
    is_valid_ = is_pinned_
                    ? bytes <= reinterpret_cast<uintptr_t>(block->data()) + block->size() - address
                    : IsOnHost(pointer);
    if (!is_pinned_ && is_valid_ && bytes > 0) cudaStandinAdd("pageable_copies", 1);
  }

  bool is_valid() const { return is_valid_; }
  bool WasFreed() const { return is_pinned_ && block_.expired(); }

 private:
  std::weak_ptr<PinnedBlock> block_;
  bool is_pinned_;
  bool is_valid_;
};

// Submits a copy or a fill of `bytes`, and adds them to the counter, if there is one.
Result SubmitTransfer(Context& context, Stream* stream, size_t bytes, bool valid,
                      const char* counter, Work work) {
  if (bytes == 0) return context.Submit(stream, [](Memory&) { return Outcome(); });
  if (!valid) {
    return Refuse(kInvalidValue, "a range is on the wrong side, or is not within one allocation");
  }
  const Result result = context.Submit(stream, std::move(work));
  if (result == kSuccess && counter != nullptr) cudaStandinAdd(counter, bytes);
  return result;
}

Result Awaited(Result submitted) {
  return submitted == kSuccess ? cuStreamSynchronize(nullptr) : submitted;
}

template <typename T>
Result Put(void* out, T value) {
  if (out == nullptr) return kInvalidValue;
  *static_cast<T*>(out) = value;
  return kSuccess;
}

// `owner` is null for an address that is in no allocation, and that is not an error.
Result PutAttribute(int attribute, void* out, Context* owner, uint64_t address) {
  Span span = owner ? owner->memory.Find(address) : Span();
  const auto pinned = owner ? FindPinned(*owner, address) : nullptr;
  if (pinned) span = {reinterpret_cast<uintptr_t>(pinned->data()), pinned->size()};
  switch (attribute) {
    case kPointerContext:
      return Put<Context*>(out, owner);
    case kPointerMemoryType:
      if (pinned) return Put<unsigned>(out, kHostMemoryType);
      return Put<unsigned>(out, owner ? kDeviceMemoryType : 0);
    case kPointerOnDevice:
      return Put<uint64_t>(out, owner ? address : 0);
    case kPointerIsManaged:
      return Put<unsigned>(out, 0);
    case kPointerDeviceOrdinal:
      return Put<int>(out, owner ? owner - Contexts().data() : kNoOrdinal);
    case kPointerRangeStart:
      return Put<uint64_t>(out, span.base);
    case kPointerRangeSize:
      return Put<size_t>(out, span.size);
    default:
      return Refuse(kInvalidValue, "unknown pointer attribute");
  }
}

}  // namespace

Result cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return WithContextIfSafe([&](Context& context) {
    if (address == nullptr || bytes == 0) return kInvalidValue;
    const int64_t left = cudaStandinGet("memory_bytes") - context.allocated_bytes;
    if (std::cmp_greater(bytes, left) || bytes > Memory::kMostBytes) return kOutOfMemory;
    try {
      *address = context.memory.Allocate(bytes).base;
    } catch (const std::bad_alloc&) {
      return kOutOfMemory;
    }
    context.allocations[*address] = bytes;
    context.allocated_bytes += bytes;
    cudaStandinAdd("allocations", 1);
    cudaStandinAdd("live_allocations", 1);
    cudaStandinAdd("live_bytes", bytes);
    return kSuccess;
  });
}

Result cuMemFree_v2(uint64_t address) {
  return WithContextIfSafe([&](Context& context) {
    const auto allocation = context.allocations.extract(address);
    if (!allocation) return Refuse(kInvalidValue, "the address does not start a live allocation");
    context.memory.Free(address);
    context.allocated_bytes -= allocation.mapped();
    cudaStandinAdd("live_allocations", -1);
    cudaStandinAdd("live_bytes", -allocation.mapped());
    return kSuccess;
  });
}

Result cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  constexpr unsigned kAllFlags = 7;
  return WithContextIfSafe([&](Context& context) {
    if (address == nullptr || bytes == 0 || flags > kAllFlags) return kInvalidValue;
    const int64_t left = cudaStandinGet("pinned_bytes") - cudaStandinGet("live_pinned");
    if (std::cmp_greater(bytes, left)) return kOutOfMemory;
    auto block = std::make_shared<PinnedBlock>(bytes);
    *address = block->data();
    context.pinned[reinterpret_cast<uintptr_t>(*address)] = std::move(block);
    cudaStandinAdd("pinnings", 1);
    cudaStandinAdd("live_pinned", bytes);
    return kSuccess;
  });
}

Result cuMemFreeHost(void* address) {
  return WithContextIfSafe([&](Context& context) {
    const auto block = context.pinned.extract(reinterpret_cast<uintptr_t>(address));
    if (!block) return Refuse(kInvalidValue, "the address does not start a live pinned block");
    cudaStandinAdd("live_pinned", -std::ssize(*block.mapped()));
    return kSuccess;
  });
}

Result cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Stream* stream) {
  return WithContext([&](Context& context) {
    const HostRange host(context, from, bytes);
    const bool valid = IsOnDevice(context, to, bytes) && host.is_valid();
    return SubmitTransfer(context, stream, bytes, valid, "bytes_uploaded", [=](Memory& memory) {
      uint8_t* target = memory.Resolve(to, bytes);
      if (target == nullptr || host.WasFreed()) return FreedTooSoon();
      std::memcpy(target, from, bytes);
      return Outcome();
    });
  });
}

Result cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Stream* stream) {
  return WithContext([&](Context& context) {
    const HostRange host(context, to, bytes);
    const bool valid = host.is_valid() && IsOnDevice(context, from, bytes);
    return SubmitTransfer(context, stream, bytes, valid, "bytes_downloaded", [=](Memory& memory) {
      const uint8_t* source = memory.Resolve(from, bytes);
      if (source == nullptr || host.WasFreed()) return FreedTooSoon();
      std::memcpy(to, source, bytes);
      return Outcome();
    });
  });
}

Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream* stream) {
  return WithContext([&](Context& context) {
    const bool valid = IsOnDevice(context, to, bytes) && IsOnDevice(context, from, bytes);
    return SubmitTransfer(context, stream, bytes, valid, nullptr, [=](Memory& memory) {
      uint8_t* target = memory.Resolve(to, bytes);
      const uint8_t* source = memory.Resolve(from, bytes);
      if (target == nullptr || source == nullptr) return FreedTooSoon();
      if (to == from) return Outcome();
      if (to < from + bytes && from < to + bytes) {
        return Outcome{kIllegalAddress, "the two ranges of a copy overlap"};
      }
      std::memcpy(target, source, bytes);
      return Outcome();
    });
  });
}

Result cuMemsetD8Async(uint64_t to, uint8_t value, size_t bytes, Stream* stream) {
  return WithContext([&](Context& context) {
    const bool valid = IsOnDevice(context, to, bytes);
    return SubmitTransfer(context, stream, bytes, valid, nullptr, [=](Memory& memory) {
      uint8_t* target = memory.Resolve(to, bytes);
      if (target == nullptr) return FreedTooSoon();
      std::memset(target, value, bytes);
      return Outcome();
    });
  });
}

Result cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return Awaited(cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr));
}

Result cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return Awaited(cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr));
}

Result cuPointerGetAttributes(unsigned count, const int* attributes, void** values,
                              uint64_t address) {
  return WithDriver([&] {
    if (count == 0 || attributes == nullptr || values == nullptr) return kInvalidValue;
    Context* owner = nullptr;
    for (Context& context : Contexts()) {
      if (IsOnDevice(context, address, 1) || FindPinned(context, address)) owner = &context;
    }
    for (unsigned i = 0; i < count; ++i) {
      if (const Result result = PutAttribute(attributes[i], values[i], owner, address)) {
        return result;
      }
    }
    return kSuccess;
  });
}

}  // namespace pliant::standin
