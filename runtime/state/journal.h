// What a call has overwritten in place, so that a failure can put it back.
#ifndef PLIANT_RUNTIME_STATE_JOURNAL_H_
#define PLIANT_RUNTIME_STATE_JOURNAL_H_

#include <cstddef>
#include <cstring>
#include <vector>

#include "absl/types/span.h"

namespace pliant::runtime {

class Journal {
 public:
  // Call it before the range is written.
  void Save(std::byte* address, size_t bytes) {
    saved_.insert(saved_.end(), address, address + bytes);
    ranges_.emplace_back(address, bytes);
  }

  void RollBack() {
    for (; !ranges_.empty(); ranges_.pop_back()) {
      const absl::Span<std::byte> range = ranges_.back();
      std::memcpy(range.data(), saved_.data() + saved_.size() - range.size(), range.size());
      saved_.resize(saved_.size() - range.size());
    }
  }

 private:
  std::vector<absl::Span<std::byte>> ranges_;
  std::vector<std::byte> saved_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_STATE_JOURNAL_H_
