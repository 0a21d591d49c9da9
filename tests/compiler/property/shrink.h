// Makes a failing trial as small as it can be.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_SHRINK_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_SHRINK_H_

#include "tests/compiler/property/child.h"
#include "tests/compiler/property/trial.h"

namespace pliant::property {

struct Failure {
  Trial trial;
  Verdict verdict;
};

// The result has at most one build and one shape, and fails too.
Failure Shrink(Failure failure);

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_SHRINK_H_
