#include "bench/suites/machine.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <vector>

#include "bench/suites/probe_loops.h"
#include "benchmark/benchmark.h"
#include "compiler/codegen/cpu/levels.h"
#include "ral/cpu/host.h"
#include "ral/cpu/memory.h"
#include "ral/cpu/thread_pool.h"
#include "shape_analysis/status.h"
#include "tools/bench/measure.h"

namespace pliant::bench {
namespace {

using ral::cpu::ThreadPool;

// Some milliseconds each: long enough to dwarf the fork and join, and short enough for some trial
// to meet no interruption.
constexpr long kFmaSteps = 2'000'000;
constexpr int kFmaTrials = 40;
constexpr int kBestSweepTrials = 5;

// Calls `body` once for each thread's number, in parallel. Returns the seconds that all took.
double TimeOnAll(ThreadPool& pool, std::function<void(int64_t)> body) {
  const auto enter = [](void* context, int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) (*static_cast<decltype(body)*>(context))(i);
  };
  const std::unique_lock lock(pool, std::try_to_lock);
  PLIANT_CHECK(lock.owns_lock());
  const tools::Stopwatch stopwatch;
  pool.Run(pool.size(), /*grain=*/1, enter, &body);
  return stopwatch.seconds();
}

double FmaPeak(const ProbeLoops& loops, ThreadPool& pool) {
  double best = 0;
  for (int trial = 0; trial < kFmaTrials; ++trial) {
    const double seconds = TimeOnAll(pool, [&](int64_t) { loops.fma(kFmaSteps); });
    best = std::max(best, pool.size() * kFmaSteps * loops.fma(1) / seconds);
  }
  return best;
}

// The ways to go through `floats`, and not to point past them.
std::vector<Sweep> Sweeps(int64_t floats, bool copies) {
  std::vector<Sweep> sweeps;
  for (const int streams : {1, 2, 4, 8}) {
    // Streams that lie a power of two apart would compete for the same sets of the caches.
    constexpr int64_t kPeriod = 1024;
    constexpr int64_t kSkew = 333;
    const int64_t most_lines = (floats - kPrefetchFloats) / kLineFloats / streams;
    const int64_t lines = (most_lines - kSkew) / kPeriod * kPeriod + kSkew;
    for (const bool prefetches : {false, true}) {
      sweeps.push_back({streams, lines * kLineFloats, prefetches});
      if (copies) sweeps.push_back({streams, lines * kLineFloats, prefetches, true});
    }
  }
  return sweeps;
}

absl::StatusOr<double> Bandwidth(const ProbeLoops& loops, ThreadPool& pool, bool copies) {
  const int parts = copies ? 2 : 1;  // Of each thread's memory
  const int64_t floats =
      OutOfCacheBytes() / sizeof(float) / kLineFloats / pool.size() / parts * kLineFloats;
  PLIANT_ASSIGN_OR_RETURN(const auto buffer,
                          ral::cpu::AllocateHostMemory(OutOfCacheBytes(), ral::cpu::Guard::kNone));
  const auto memory_of = [&](int64_t thread) {
    return reinterpret_cast<float*>(buffer->address()) + thread * parts * floats;
  };
  // Untouched pages would all be one page of zeros, and a hypervisor may merge equal ones.
  TimeOnAll(pool, [&](int64_t thread) {
    for (int64_t i = 0; i < parts * floats; i += kLineFloats) {
      memory_of(thread)[i] = static_cast<float>(thread * parts * floats + i);
    }
  });

  double best = 0;
  Sweep best_sweep;
  const auto trial = [&](Sweep sweep) {
    const double seconds = TimeOnAll(pool, [&](int64_t thread) {
      float* from = memory_of(thread);
      copies ? loops.copy(from, from + floats, sweep) : loops.read(from, sweep);
    });
    const int64_t bytes = sweep.length * sweep.streams * parts * pool.size() * sizeof(float);
    if (bytes / seconds > best) {
      best = bytes / seconds;
      best_sweep = sweep;
    }
  };
  for (const Sweep& sweep : Sweeps(floats, copies)) trial(sweep);
  for (int i = 0; i < kBestSweepTrials; ++i) trial(best_sweep);
  return best;
}

// An empty `level` means the best that this CPU runs.
absl::StatusOr<ProbeLoops> LoopsOf(const std::string& level) {
  PLIANT_ASSIGN_OR_RETURN(const auto* target, codegen::cpu::FindLevel(level));
  const std::string name = target->base().level;
  const auto* found = std::ranges::find(kProbeLoops, name, &ProbeLoops::level);
  if (found == std::end(kProbeLoops)) return absl::UnimplementedError("no probe for " + name);
  return *found;
}

}  // namespace

const char* NameOf(Limit limit) {
  constexpr const char* kNames[] = {"FmaPeak", "ReadBandwidth", "CopyBandwidth"};
  return kNames[static_cast<int>(limit)];
}

const char* UnitOf(Limit limit) { return limit == Limit::kFmaPeak ? "GFLOP/s" : "GB/s"; }

absl::StatusOr<double> MeasureLimit(Limit limit, const std::string& level, int threads) {
  PLIANT_ASSIGN_OR_RETURN(const ProbeLoops loops, LoopsOf(limit == Limit::kFmaPeak ? level : ""));
  ThreadPool pool(threads);
  if (limit == Limit::kFmaPeak) return FmaPeak(loops, pool) * 1e-9;
  PLIANT_ASSIGN_OR_RETURN(const double rate,
                          Bandwidth(loops, pool, limit == Limit::kCopyBandwidth));
  return rate * 1e-9;
}

int64_t OutOfCacheBytes() {
  const benchmark::CPUInfo& cpu = benchmark::CPUInfo::Get();
  int64_t bytes = int64_t{512} << 20;
  for (const auto& cache : cpu.caches) {
    const int64_t instances = (cpu.num_cpus - 1) / std::max(cache.num_sharing, 1) + 1;
    bytes = std::max(bytes, 8 * instances * cache.size);
  }
  return std::min(bytes, ral::cpu::MemoryBytes() / 4);
}

}  // namespace pliant::bench
