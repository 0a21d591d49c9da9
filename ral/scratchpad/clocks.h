// Counts the simulated chip's cycles. A unit starts its next work as soon as it may: there is no
// latency, and memory has no banks.
#ifndef PLIANT_RAL_SCRATCHPAD_CLOCKS_H_
#define PLIANT_RAL_SCRATCHPAD_CLOCKS_H_

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "ral/activity.h"
#include "ral/scratchpad/instructions.h"

namespace pliant::ral::scratchpad {

class Clocks {
 public:
  Clocks() { TakeActivity(); }

  // The scalar unit takes an instruction.
  void Tick();
  // It has issued one to `queue`, and stalls while that is full.
  void Issue(Queue queue, int64_t cycles);
  void Signal(Queue queue, int64_t event);
  void Wait(Queue queue, Queue other, int64_t event);
  // A launch ends once all the queues are empty.
  void Drain();

  // Since the last call, which must follow a Drain. It says nothing of multiply-adds.
  Activity TakeActivity();

 private:
  static constexpr size_t kQueueDepth = 256;

  // A DMA engine that two queues share. The one that is ready first gets each cycle.
  class Channel {
   public:
    // Returns when the transfer ends. No later one is ready before `now`.
    int64_t Book(int64_t now, int64_t ready, int64_t cycles);

   private:
    std::map<int64_t, int64_t> gaps_ = {
        {INT64_MAX, 0}};  // From each idle stretch's end to its start
  };

  struct QueueState {
    int64_t free = 0;
    std::array<int64_t, kQueueDepth> ends = {};  // Of its latest instructions, in a ring
    size_t issued = 0;
    std::vector<int64_t> events = std::vector<int64_t>(kEvents);
  };

  void Record(size_t unit, int64_t start, int64_t end, int64_t busy);

  int64_t now_ = 0;  // The scalar unit's
  std::array<QueueState, kQueues> queues_;
  std::array<Channel, 2> channels_;
  int64_t origin_ = 0;  // Of `activity_`
  Activity activity_;
  std::array<int64_t, kQueues + 1> grains_ = {};  // A shorter span takes in the next one.
};

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_CLOCKS_H_
