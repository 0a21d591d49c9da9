// Seeded choices that are the same with every standard library.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_RANDOM_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

namespace pliant::property {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) { return low + engine_() % (high - low + 1); }
  int64_t Below(int64_t count) { return Between(0, count - 1); }
  bool OneIn(int64_t count) { return Below(count) == 0; }

  template <typename T>
  T Choose(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  const char* Name(std::initializer_list<const char*> names) { return Choose(names); }

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_RANDOM_H_
