// Which models are timed at which shapes, and how much work each call is.
#ifndef PLIANT_BENCH_SUITES_SUITES_H_
#define PLIANT_BENCH_SUITES_SUITES_H_

#include "bench/suites/harness.h"

namespace pliant::bench {

// bench/README.md lists them.
void AddSuites(Harness& harness);

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_SUITES_H_
