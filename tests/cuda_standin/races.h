// Finds bytes of shared memory that one thread writes and another uses, with no barrier between.
#ifndef PLIANT_TESTS_CUDA_STANDIN_RACES_H_
#define PLIANT_TESTS_CUDA_STANDIN_RACES_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace pliant::standin {

inline constexpr int kMaxThreads = 1024;

// A bit for each thread of a block, and so a word for each warp.
using Mask = std::array<uint32_t, kMaxThreads / 32>;

class RaceDetector {
 public:
  RaceDetector(uint64_t shared_bytes, int threads) : threads_(threads), uses_(shared_bytes) {}

  void Barrier();

  // Each thread t of `mask` uses `bytes` at offsets[t]. Returns the race, if that is one.
  std::string Access(const Mask& mask, const uint32_t* offsets, int bytes, bool writes);

 private:
  // Each is a period plus a thread, or plus kMaxThreads for several threads.
  struct Use {
    uint64_t writer = 0;
    uint64_t reader = 0;
  };
  struct Read {
    Mask mask;
    int bytes;
  };

  std::string Mark(const Mask& mask, const uint32_t* offsets, int bytes, bool writes);

  int threads_;
  std::vector<Use> uses_;
  uint64_t period_ = 2 * kMaxThreads;
  bool written_ = false;
  // Most periods with many reads have no write, so reads are only listed until one comes.
  std::vector<Read> reads_;
  std::vector<uint32_t> read_offsets_;
};

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_RACES_H_
