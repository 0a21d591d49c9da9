// Finds a use of memory that no wait puts after another queue's use.
//
// It goes by what the waits promise, and not by the cycles. So a missing wait is found even where
// the earlier work happens to be done in time.
#ifndef PLIANT_RAL_SCRATCHPAD_ORDERING_H_
#define PLIANT_RAL_SCRATCHPAD_ORDERING_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "ral/scratchpad/instructions.h"

namespace pliant::ral::scratchpad {

class Ordering {
 public:
  // For each queue, how many of its instructions something follows.
  using Counts = std::array<int64_t, kQueues>;
  // What is known of a block of memory. It starts as zeros.
  struct Block {
    Counts reads;
    int64_t write;
    Queue writer;
  };

  // Starts the next instruction of `queue`.
  void Issue(Queue queue);
  // Notes a use by that instruction. Returns the queue that it should have waited for, if any.
  std::optional<Queue> Use(absl::Span<Block> blocks, bool writes);
  void Signal(Queue queue, int64_t event);
  void Wait(Queue queue, Queue other, int64_t event);
  // Puts all later work after all earlier work.
  void Drain();

 private:
  Queue current_ = Queue::kLoad;
  std::array<Counts, kQueues> follows_ = {};
  std::vector<std::array<Counts, kQueues>> events_;  // As far as the highest that was signalled
};

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_ORDERING_H_
