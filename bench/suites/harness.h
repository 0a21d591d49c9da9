// Registers benchmarks, and compiles, loads and times their models once they are chosen to run.
#ifndef PLIANT_BENCH_SUITES_HARNESS_H_
#define PLIANT_BENCH_SUITES_HARNESS_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "bench/suites/machine.h"
#include "bench/suites/models.h"
#include "benchmark/benchmark.h"
#include "proto/file.h"
#include "runtime/model.h"
#include "tools/bench/bench_inputs.h"

namespace pliant::bench {

// What a call has to do, by the model's definition. A count of 0 gives no counter.
struct Work {
  double tokens = 0;
  double flops = 0;
  double bytes = 0;
  std::optional<Limit> limit;  // What holds it back at best
};

struct Call {
  tools::Shape shape;
  Work work;
  // If not empty, how many positions at the start of each row of `attention_mask` are tokens.
  std::vector<int64_t> lengths;
};

enum class Api { kByPosition, kByName };

// Must outlive the run of the benchmarks that it registers.
class Harness {
 public:
  // This CPU must run `level`, and have each count of `threads`.
  Harness(std::string level, std::vector<int> threads)
      : level_(std::move(level)), threads_(std::move(threads)) {}

  // Adds Machine/LIMIT/threads:N.
  void AddProbe(Limit limit, int threads);

  // These add NAME/threads:N for each count of threads.
  void AddRepeated(const std::string& name, const Recipe& recipe, const Call& call,
                   Api api = Api::kByPosition);
  // Makes `calls` in order, on a fresh model that has seen only `largest`. They must differ from it
  // and from one another, and be no larger in any dim.
  void AddStream(const std::string& name, const Recipe& recipe, const tools::Shape& largest,
                 const std::vector<Call>& calls);

  // Google Benchmark prints a failure, but does not tell the program.
  bool has_failed() const { return has_failed_; }

 private:
  using Body = std::function<absl::Status(benchmark::State&, int threads)>;

  // A model, and inputs with which it has given finite outputs.
  struct Warm {
    std::unique_ptr<Model> model;
    std::vector<tools::NamedTensor> inputs;
    int calls = 0;  // Made to warm the output pool
  };

  benchmark::internal::Benchmark* Add(const std::string& name, int threads, const Body& body);

  absl::Status TimeRepeated(benchmark::State& state, int threads, const Recipe& recipe,
                            const Call& call, Api api);
  absl::Status TimeStream(benchmark::State& state, int threads, const Recipe& recipe,
                          const tools::Shape& largest, const std::vector<Call>& calls);
  // `seconds` is the time that `work` takes.
  absl::Status SetCounters(benchmark::State& state, const Model& model, const Work& work,
                           double seconds);

  absl::StatusOr<Warm> LoadAndWarm(const Recipe& recipe, int threads, const Call& call);

  const std::string level_;
  const std::vector<int> threads_;
  bool has_failed_ = false;
  std::map<std::string, absl::StatusOr<proto::VerifiedFile>> compiled_;  // By recipe
  std::map<std::pair<Limit, int>, double> limits_;  // The best so far, by count of threads
  // Google Benchmark enters a benchmark several times while it seeks the number of iterations.
  std::tuple<std::string, int, tools::Shape, std::vector<int64_t>> warm_key_;
  std::optional<Warm> warm_;
};

// Adds the benchmarks that bench/README.md lists.
void AddSuites(Harness& harness);

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_SUITES_HARNESS_H_
