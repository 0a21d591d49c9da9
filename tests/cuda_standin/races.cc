#include "tests/cuda_standin/races.h"

#include <bit>

namespace pliant::standin {
namespace {

constexpr size_t kMostListedReads = 1024;

}  // namespace

void RaceDetector::Barrier() {
  period_ += 2 * kMaxThreads;
  written_ = false;
  reads_.clear();
  read_offsets_.clear();
}

std::string RaceDetector::Access(const Mask& mask, const uint32_t* offsets, int bytes,
                                 bool writes) {
  if (!writes && !written_ && reads_.size() < kMostListedReads) {
    reads_.push_back({mask, bytes});
    read_offsets_.insert(read_offsets_.end(), offsets, offsets + threads_);
    return {};
  }
  for (size_t i = 0; i < reads_.size(); ++i) {
    Mark(reads_[i].mask, &read_offsets_[i * threads_], reads_[i].bytes, /*writes=*/false);
  }
  reads_.clear();
  read_offsets_.clear();
  written_ |= writes;
  return Mark(mask, offsets, bytes, writes);
}

std::string RaceDetector::Mark(const Mask& mask, const uint32_t* offsets, int bytes, bool writes) {
  const uint64_t period = period_;
  for (int first = 0; first < threads_; first += 32) {
    for (uint32_t bits = mask[first / 32]; bits != 0; bits &= bits - 1) {
      const int thread = first + std::countr_zero(bits);
      const uint64_t own = period + thread;
      Use* uses = &uses_[offsets[thread]];
      for (int i = 0; i < bytes; ++i) {
        Use& use = uses[i];
        const bool other_wrote = use.writer >= period && use.writer != own;
        const bool other_read = use.reader >= period && use.reader != own;
        if (other_wrote || (writes && other_read)) {
          return "race in shared memory: thread " + std::to_string(thread) +
                 (writes ? " writes" : " reads") + " byte " + std::to_string(offsets[thread] + i) +
                 ", which another has " + (other_wrote ? "written" : "read") +
                 " since the last barrier";
        }
        if (writes) {
          use.writer = own;
        } else {
          use.reader = other_read ? period + kMaxThreads : own;
        }
      }
    }
  }
  return {};
}

}  // namespace pliant::standin
