// What each fuzz target defines. libFuzzer calls it in scripts/fuzz, and replay.cc in the tests.
#ifndef PLIANT_TESTS_FUZZ_TARGET_H_
#define PLIANT_TESTS_FUZZ_TARGET_H_

#include <cstddef>
#include <cstdint>

// Returns 0, and stops the process if the input reveals a bug.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

#endif  // PLIANT_TESTS_FUZZ_TARGET_H_
