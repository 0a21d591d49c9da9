// Runs a trial in a process of its own, so that a crash is a failure like any other.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_CHILD_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_CHILD_H_

#include <sys/types.h>

#include <string>

#include "tests/compiler/property/trial.h"

namespace pliant::property {

struct Verdict {
  std::string failure;  // Empty if the trial passed
  Progress progress;
  Counts counts;
};

// The process that makes one must have no other threads.
class Child {
 public:
  explicit Child(const Trial& trial);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  // Call it once.
  Verdict Wait();

 private:
  struct Report;

  Report* report_;  // Shared with the child
  pid_t pid_;
};

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_CHILD_H_
