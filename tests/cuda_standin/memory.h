// Device memory. Its addresses are not valid on the host, and are never used twice.
#ifndef PLIANT_TESTS_CUDA_STANDIN_MEMORY_H_
#define PLIANT_TESTS_CUDA_STANDIN_MEMORY_H_

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace pliant::standin {

// What memory holds before it is written: a NaN in every float type.
inline constexpr uint8_t kGarbage = 0xFF;

// A range of addresses, and the host memory behind it.
struct Span {
  uint64_t base = 0;
  uint64_t size = 0;
  uint8_t* data = nullptr;
  uint64_t thread_stride = 0;  // Not zero if each thread has a copy of its own

  bool Holds(uint64_t address, uint64_t bytes) const {
    return bytes <= size && address - base <= size - bytes;
  }
};

class Memory {
 public:
  static constexpr uint64_t kMostBytes = uint64_t{1} << 35;  // Of one allocation

  // Whether some device has, or once had, an allocation near `address`.
  static bool IsDeviceAddress(uint64_t address) {
    return address >> kRegionBits >= kFirstRegion && address >> kRegionBits < next_region_;
  }

  // The address is a multiple of 256, which is all that the driver promises.
  Span Allocate(uint64_t bytes) {
    const uint64_t region = next_region_++;
    regions_[region].assign(bytes, kGarbage);
    return Find(region << kRegionBits);
  }

  void Free(uint64_t address) { regions_.erase(address >> kRegionBits); }

  // The only live allocation that could hold `address`, or an empty span.
  Span Find(uint64_t address) {
    const auto found = regions_.find(address >> kRegionBits);
    if (found == regions_.end()) return {};
    return {(found->first << kRegionBits) + 256, found->second.size(), found->second.data()};
  }

  // Null unless all of the bytes lie in one live allocation.
  uint8_t* Resolve(uint64_t address, uint64_t bytes) {
    const Span span = Find(address);
    return span.data && span.Holds(address, bytes) ? span.data + (address - span.base) : nullptr;
  }

 private:
  static constexpr int kRegionBits = 36;
  // Its addresses fault on x86-64 and on AArch64, even if the top byte is ignored.
  static constexpr uint64_t kFirstRegion = uint64_t{0x1010} << (48 - kRegionBits);

  // All devices share one range of addresses.
  static inline uint64_t next_region_ = kFirstRegion;
  std::unordered_map<uint64_t, std::vector<uint8_t>> regions_;
};

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_MEMORY_H_
