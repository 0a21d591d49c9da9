#include "ral/scratchpad/ordering.h"

#include <algorithm>

namespace pliant::ral::scratchpad {

void Ordering::Issue(Queue queue) {
  current_ = queue;
  ++follows_[static_cast<int>(queue)][static_cast<int>(queue)];
}

std::optional<Queue> Ordering::Use(absl::Span<Block> blocks, bool writes) {
  const auto own = static_cast<int>(current_);
  const Counts follows = follows_[own];
  for (Block& block : blocks) {
    if (block.write > follows[static_cast<int>(block.writer)]) return block.writer;
    if (!writes) {
      block.reads[own] = follows[own];
      continue;
    }
    for (int other = 0; other < kQueues; ++other) {
      if (block.reads[other] > follows[other]) return static_cast<Queue>(other);
    }
    block.write = follows[own];
    block.writer = current_;
  }
  return std::nullopt;
}

void Ordering::Signal(Queue queue, int64_t event) {
  if (std::ssize(events_) <= event) events_.resize(event + 1);
  events_[event][static_cast<int>(queue)] = follows_[static_cast<int>(queue)];
}

void Ordering::Wait(Queue queue, Queue other, int64_t event) {
  if (std::ssize(events_) <= event) return;
  Counts& follows = follows_[static_cast<int>(queue)];
  for (int i = 0; i < kQueues; ++i)
    follows[i] = std::max(follows[i], events_[event][static_cast<int>(other)][i]);
}

void Ordering::Drain() {
  for (Counts& follows : follows_) {
    for (int i = 0; i < kQueues; ++i) follows[i] = follows_[i][i];
  }
}

}  // namespace pliant::ral::scratchpad
