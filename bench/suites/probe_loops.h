// The loops that find a core's limits, for each CPU level. They must be compiled at -O2.
#ifndef PLIANT_BENCH_SUITES_PROBE_LOOPS_H_
#define PLIANT_BENCH_SUITES_PROBE_LOOPS_H_

namespace pliant::bench {

// How a thread goes through its memory: in `streams` runs at once, each `length` floats long and
// starting where the last ends. `length` is a whole number of 64-byte lines.
struct Sweep {
  int streams = 1;
  long length = 0;
  bool prefetches = false;
  bool bypasses_cache = false;  // With its stores
};

struct ProbeLoops {
  const char* level;
  // Runs independent chains of fused multiply-adds in registers. Returns the flops.
  double (*fma)(long steps);
  void (*read)(const float* from, Sweep sweep);
  void (*copy)(const float* from, float* to, Sweep sweep);
};

inline constexpr int kLineFloats = 16;
// A prefetching sweep points this far past the end of its memory.
inline constexpr int kPrefetchFloats = 32 * kLineFloats;

// Inlined into a function that has the level's instructions.
template <int kLanes, int kChains>
struct VectorLoops {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;

  [[gnu::always_inline]] static double Fma(long steps) {
    const volatile float hidden = 0.123f;
    const Vector factor = Vector{} + hidden;
    Vector chains[kChains];
#pragma unroll
    for (int i = 0; i < kChains; ++i) chains[i] = factor * static_cast<float>(i + 2);
    for (long step = 0; step < steps; ++step) {
#pragma unroll
      for (Vector& chain : chains) chain = __builtin_elementwise_fma(factor, factor, chain);
    }
#pragma unroll
    for (const Vector& chain : chains) [[maybe_unused]]
      const volatile Vector kept = chain;
    return 2.0 * kLanes * kChains * static_cast<double>(steps);
  }

  // Loads every byte. If `kCopies`, also stores it.
  template <bool kCopies>
  [[gnu::always_inline]] static void Move(const float* from, float* to, Sweep sweep) {
    const long end = sweep.streams * sweep.length;
    for (long first = 0; first < sweep.length; first += kLineFloats) {
      for (long line = first; line < end; line += sweep.length) {
        if (sweep.prefetches) __builtin_prefetch(from + line + kPrefetchFloats, 0, 2);
#pragma unroll
        for (int lane = 0; lane < kLineFloats; lane += kLanes) {
          [[maybe_unused]] const Vector value =
              *reinterpret_cast<const volatile Vector*>(from + line + lane);
          if constexpr (kCopies) {
            auto* place = reinterpret_cast<Vector*>(to + line + lane);
            if (sweep.bypasses_cache) {
              __builtin_nontemporal_store(value, place);
            } else {
              // Volatile, or the two stores would merge into a plain one.
              *static_cast<volatile Vector*>(place) = value;
            }
          }
        }
      }
    }
  }
};

#define PLIANT_PROBE_LOOPS(level, features, lanes, chains)                                        \
  ProbeLoops {                                                                                    \
    level,                                                                                        \
        [](long steps)                                                                            \
            __attribute__((target(features))) { return VectorLoops<lanes, chains>::Fma(steps); }, \
        [](const float* from, Sweep sweep) __attribute__((target(features))) {                    \
          VectorLoops<lanes, chains>::Move<false>(from, nullptr, sweep);                          \
        },                                                                                        \
        [](const float* from, float* to, Sweep sweep) __attribute__((target(features))) {         \
          VectorLoops<lanes, chains>::Move<true>(from, to, sweep);                                \
        }                                                                                         \
  }

// There are more chains than any core has FMAs in flight, and few enough to stay in registers.
inline constexpr ProbeLoops kProbeLoops[] = {
#if defined(__x86_64__)
    PLIANT_PROBE_LOOPS("x86-64-v4", "avx512f", 16, 24),
    PLIANT_PROBE_LOOPS("x86-64-v3", "avx2,fma", 8, 12),
#else
    PLIANT_PROBE_LOOPS("armv8-a", "neon", 4, 24),
#endif
};

#undef PLIANT_PROBE_LOOPS

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_PROBE_LOOPS_H_
