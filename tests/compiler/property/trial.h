// Compiles a graph and compares it with the reference interpreter.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_TRIAL_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_TRIAL_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/compile.h"
#include "tests/compiler/property/graph.h"

namespace pliant::property {

inline constexpr absl::string_view kFusionNames[] = {"none", "elementwise", "compute", "stitch"};
inline constexpr absl::string_view kTargetNames[] = {"cpu", "cuda", "opencl", "scratchpad",
                                                     "vulkan"};

struct Build {
  FusionLevel fusion;
  std::string cpu;
  std::string target = "cpu";
};

struct Trial {
  uint64_t seed = 0;  // Of the input elements
  Graph graph;
  std::vector<DimRange> ranges;
  std::vector<Build> builds;
  std::vector<Sizes> shapes;
};

// What a trial is doing. Plain data, so that it can lie in memory that outlives a crash.
struct Progress {
  int build = -1;    // Negative before the first
  int shape = -1;    // Negative while compiling
  int version = -1;  // Negative for the preferred ones
  int runner = 0;
};

using Counts = std::map<std::string, int64_t>;

// Each fusion level once, taking turns among the CPU levels that this machine runs.
Trial RandomTrial(uint64_t seed, const std::string& target);

// Stops at the first disagreement. Adds what it ran to `counts`.
absl::Status Run(const Trial& trial, Progress& progress, Counts& counts);

// For another engine to check, writes the model as `folder`/model.onnx. For each shape that the
// interpreter accepts, N.pb is a graph whose initializers are the inputs and the expected outputs.
// tolerances.txt has each output's tolerance on a line. Writes nothing if no shape fits the graph.
absl::Status Export(const Trial& trial, const std::filesystem::path& folder);

// The build, input shapes and run options that `progress` stands for.
std::string Describe(const Trial& trial, const Progress& progress);

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_TRIAL_H_
