#include "tools/bench/measure.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <utility>

#include "absl/functional/function_ref.h"
#include "shape_analysis/status.h"

namespace pliant::tools {
namespace {

// Calls `body` as often as `runs` says, or else for `seconds`.
absl::Status Repeat(std::optional<int64_t> runs, double seconds,
                    absl::FunctionRef<absl::Status()> body) {
  const Stopwatch watch;
  for (int64_t done = 0; runs ? done < *runs : done == 0 || watch.seconds() < seconds; ++done) {
    PLIANT_RETURN_IF_ERROR(body());
  }
  return absl::OkStatus();
}

}  // namespace

Latency Summarize(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  const int64_t count = samples.size();
  return {.runs = count,
          .median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
          .min = samples.front(),
          .p99 = samples[(count * 99 + 99) / 100 - 1]};
}

absl::StatusOr<std::vector<double>> TimeCalls(const Model& model,
                                              absl::Span<const NamedInput> inputs,
                                              const MeasureOptions& options) {
  const auto call = [&] { return model.Run(inputs).status(); };
  std::optional<int64_t> warm_up = options.warm_up;
  if (!warm_up && options.runs) warm_up = (*options.runs + 4) / 5;
  PLIANT_RETURN_IF_ERROR(Repeat(warm_up, options.seconds / 5, call));

  std::vector<double> samples;
  PLIANT_RETURN_IF_ERROR(Repeat(options.runs, options.seconds, [&] {
    const Stopwatch watch;
    absl::Status status = call();
    samples.push_back(watch.seconds());
    return status;
  }));
  return samples;
}

// getrusage would count what the parent had resident when it started this process.
std::optional<int64_t> PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  int64_t kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib * 1024;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<KernelCost>> MeasureKernels(const Model& model,
                                                       absl::Span<const NamedInput> inputs,
                                                       const MeasureOptions& options) {
  // A call only records, so that its kernels follow each other as closely as they usually do.
  std::vector<KernelProfile> launches;
  const RunOptions recording = {
      .profile = [&](const KernelProfile& launch) { launches.push_back(launch); }};

  std::map<std::pair<absl::string_view, absl::string_view>, size_t> positions;
  std::vector<KernelCost> costs;
  std::vector<std::vector<double>> samples;
  PLIANT_RETURN_IF_ERROR(Repeat(options.runs, options.seconds, [&]() -> absl::Status {
    launches.clear();
    PLIANT_RETURN_IF_ERROR(model.Run(inputs, recording).status());
    for (KernelCost& cost : costs) cost.seconds = cost.flops = cost.bytes = cost.launches = 0;
    for (const KernelProfile& launch : launches) {
      const auto [entry, is_new] =
          positions.try_emplace({launch.name, launch.version}, costs.size());
      if (is_new) {
        costs.push_back(
            {std::string(launch.name), std::string(launch.kind), std::string(launch.version)});
      }
      KernelCost& cost = costs[entry->second];
      ++cost.launches;
      cost.flops += launch.flops;
      cost.bytes += launch.bytes;
      cost.seconds += launch.seconds;
    }
    samples.resize(costs.size());
    for (size_t i = 0; i < costs.size(); ++i) samples[i].push_back(costs[i].seconds);
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < costs.size(); ++i) {
    costs[i].seconds = Summarize(std::move(samples[i])).median;
  }
  return costs;
}

}  // namespace pliant::tools
