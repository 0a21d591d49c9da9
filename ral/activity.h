// What a simulated device did, in its own cycles.
#ifndef PLIANT_RAL_ACTIVITY_H_
#define PLIANT_RAL_ACTIVITY_H_

#include <cstdint>
#include <vector>

namespace pliant::ral {

struct Activity {
  // A stretch of a timeline. A long timeline joins neighbours, which are then not wholly busy.
  struct Span {
    int64_t start = 0;
    int64_t cycles = 0;
    int64_t busy = 0;
  };
  struct Unit {
    const char* name;  // A literal
    int64_t busy = 0;
    std::vector<Span> timeline;
  };

  int64_t cycles = 0;
  // The multiply-adds that were asked of its matrix unit, and the most that it can do in a cycle.
  int64_t multiply_adds = 0;
  int64_t peak_multiply_adds = 0;
  std::vector<Unit> units;  // The same ones each time
};

}  // namespace pliant::ral

#endif  // PLIANT_RAL_ACTIVITY_H_
