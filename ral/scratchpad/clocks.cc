#include "ral/scratchpad/clocks.h"

#include <algorithm>
#include <utility>

namespace pliant::ral::scratchpad {
namespace {

constexpr size_t kScalarUnit = kQueues;
constexpr size_t kMostSpans = 128;

void Append(std::vector<Activity::Span>& timeline, const Activity::Span& span, int64_t grain) {
  Activity::Span* last = timeline.empty() ? nullptr : &timeline.back();
  if (last == nullptr || span.start > last->start + std::max(last->cycles, grain))
    return timeline.push_back(span);
  last->cycles = span.start + span.cycles - last->start;
  last->busy += span.busy;
}

}  // namespace

int64_t Clocks::Channel::Book(int64_t now, int64_t ready, int64_t cycles) {
  gaps_.erase(gaps_.begin(), gaps_.upper_bound(now));
  while (cycles > 0) {
    const auto gap = gaps_.upper_bound(ready);
    const auto [end, start] = *gap;
    ready = std::max(ready, start);
    if (start < ready) gaps_[ready] = start;
    const int64_t taken = std::min(cycles, end - ready);
    ready += taken;
    cycles -= taken;
    gap->second = ready;
    if (ready == end) gaps_.erase(gap);
  }
  return ready;
}

void Clocks::Tick() {
  Record(kScalarUnit, now_, now_ + 1, 1);
  ++now_;
}

void Clocks::Issue(Queue queue, int64_t cycles) {
  const auto number = static_cast<size_t>(queue);
  QueueState& state = queues_[number];
  int64_t& end = state.ends[state.issued++ % kQueueDepth];
  now_ = std::max(now_, end);
  const int64_t ready = std::max(now_, state.free);
  end = state.free =
      queue <= Queue::kDrain ? channels_[number / 2].Book(now_, ready, cycles) : ready + cycles;
  if (cycles > 0) Record(number, ready, end, cycles);
}

void Clocks::Signal(Queue queue, int64_t event) {
  QueueState& state = queues_[static_cast<int>(queue)];
  state.events[event] = state.free;
}

void Clocks::Wait(Queue queue, Queue other, int64_t event) {
  int64_t& free = queues_[static_cast<int>(queue)].free;
  free = std::max(free, queues_[static_cast<int>(other)].events[event]);
}

void Clocks::Drain() {
  for (const QueueState& state : queues_) now_ = std::max(now_, state.free);
}

void Clocks::Record(size_t unit, int64_t start, int64_t end, int64_t busy) {
  activity_.units[unit].busy += busy;
  std::vector<Activity::Span>& timeline = activity_.units[unit].timeline;
  Append(timeline, {start - origin_, end - start, busy}, grains_[unit]);
  if (timeline.size() <= kMostSpans) return;
  grains_[unit] = 2 * (end - origin_) / static_cast<int64_t>(kMostSpans) + 1;
  for (const Activity::Span& span : std::exchange(timeline, {}))
    Append(timeline, span, grains_[unit]);
}

Activity Clocks::TakeActivity() {
  Activity taken = std::exchange(activity_, {});
  taken.cycles = now_ - std::exchange(origin_, now_);
  for (const char* name : kQueueNames) activity_.units.push_back({name});
  activity_.units.push_back({"scalar"});
  grains_ = {};
  return taken;
}

}  // namespace pliant::ral::scratchpad
