// Timing calls to a model.
#ifndef PLIANT_TOOLS_BENCH_MEASURE_H_
#define PLIANT_TOOLS_BENCH_MEASURE_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/model.h"

namespace pliant::tools {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct MeasureOptions {
  double seconds = 1;              // How long to go on calling, at least once
  std::optional<int64_t> runs;     // Takes the place of `seconds`.
  std::optional<int64_t> warm_up;  // Untimed calls. By default, a fifth as much as is timed.
};

// In seconds.
struct Latency {
  int64_t runs = 0;
  double median = 0;
  double min = 0;
  double p99 = 0;  // The least sample that 99% do not exceed
};

// `samples` must not be empty.
Latency Summarize(std::vector<double> samples);

// The seconds that each timed call took, in order.
absl::StatusOr<std::vector<double>> TimeCalls(const Model& model,
                                              absl::Span<const NamedInput> inputs,
                                              const MeasureOptions& options);

// The most that this process has had resident, mapped files included. Absent without /proc.
std::optional<int64_t> PeakResidentBytes();

// All that one version of one kernel does in a call. A loop may launch it many times.
struct KernelCost {
  std::string name;
  std::string kind;
  std::string version;
  int64_t launches = 0;
  double flops = 0;
  double bytes = 0;
  double seconds = 0;  // The median over the calls
};

// In the order in which they first run.
absl::StatusOr<std::vector<KernelCost>> MeasureKernels(const Model& model,
                                                       absl::Span<const NamedInput> inputs,
                                                       const MeasureOptions& options);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_BENCH_MEASURE_H_
