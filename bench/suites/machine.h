// Measures what this machine can do at best, as the yardstick for the suites.
#ifndef PLIANT_BENCH_SUITES_MACHINE_H_
#define PLIANT_BENCH_SUITES_MACHINE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace pliant::bench {

enum class Limit { kFmaPeak, kReadBandwidth, kCopyBandwidth };

// Such as "FmaPeak".
const char* NameOf(Limit limit);
// "GFLOP/s" or "GB/s".
const char* UnitOf(Limit limit);

// The best of several trials, which take up to a few seconds in all. The FMA peak is that of
// `level`, which this CPU must run. Bandwidth is that of its best level, and a copy counts the
// bytes read and the bytes written.
absl::StatusOr<double> MeasureLimit(Limit limit, const std::string& level, int threads);

// A size far beyond all the last-level caches together, as far as the memory allows.
int64_t OutOfCacheBytes();

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_MACHINE_H_
