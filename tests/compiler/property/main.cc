// Random graphs must agree with the reference interpreter, at every fusion level, shape and
// version.
#include <sys/wait.h>

#include <fstream>
#include <iostream>
#include <list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shape_analysis/status.h"
#include "tests/compiler/property/shrink.h"
#include "tools/flags/flags.h"

namespace pliant::property {
namespace {

constexpr tools::Flag kFlags[] = {
    {"--seed", "N", "The seed of the first graph. Each further graph takes the next."},
    {"--graphs", "N", "How many graphs to try"},
    {"--jobs", "N", "How many graphs to try at once"},
    {"--fusion", "LEVEL", "Compile at this level only"},
    {"--target", "NAME", "cpu, which is the default, cuda, opencl, scratchpad or vulkan"},
    {"--save", "DIR", "Write each shrunk failure there, as SEED.onnx"},
    {"--export", "DIR", "Compile nothing, and write each graph and its results to DIR/SEED"},
};

// What the default run must reach, so that it cannot pass by testing little.
constexpr const char* kExpected[] = {
    "kernel loop: loop",
    "kernel loop: transpose",
    "kernel reduce: rows",
    "kernel reduce: columns",
    "kernel reduce: few long rows",
    "kernel reduce: many short rows",
    "kernel matmul: one row",
    "kernel matmul: few rows",
    "kernel matmul: many rows",
    "kernel matmul: any rows",
    "kernel stitch: rows",
    "kernel stitch: few long rows",
    "kernel attention: row blocks",
    "kernel attention: online softmax",
    "kernel scan: scan",
    "packed weights of FLOAT16",
    "packed weights of BFLOAT16",
    "packed weights of INT8",
    "packed weights of UINT8",
    "packed weights of UINT4",
    "no broadcast",
    "32-bit indices",
    "whole vectors",
    "shapes refused",
};

struct Options {
  int64_t seed = 0;
  int64_t graphs = 48;
  int64_t jobs = 1;
  std::optional<size_t> fusion;
  std::optional<std::string> save;
  std::optional<std::string> exported;
  std::string target = "cpu";
  bool is_default_run = true;
};

absl::StatusOr<Options> ParseOptions(const std::vector<std::string>& words) {
  PLIANT_ASSIGN_OR_RETURN(const auto arguments, tools::Arguments::Parse(words, kFlags));
  if (!arguments.operands().empty()) return tools::UsageError("there are no operands");
  PLIANT_ASSIGN_OR_RETURN(const auto seed, arguments.Integer("--seed", 0, INT64_MAX / 2));
  PLIANT_ASSIGN_OR_RETURN(const auto graphs, arguments.Integer("--graphs", 1, INT32_MAX));
  PLIANT_ASSIGN_OR_RETURN(const auto jobs, arguments.Integer("--jobs", 1, 1024));
  PLIANT_ASSIGN_OR_RETURN(const auto fusion, arguments.Choice("--fusion", kFusionNames));
  PLIANT_ASSIGN_OR_RETURN(const auto target, arguments.Choice("--target", kTargetNames));
  const Options defaults;
  return Options{seed.value_or(defaults.seed),
                 graphs.value_or(defaults.graphs),
                 jobs.value_or(defaults.jobs),
                 fusion,
                 arguments.Text("--save"),
                 arguments.Text("--export"),
                 std::string(kTargetNames[target.value_or(0)]),
                 !seed && !graphs && !fusion && !target};
}

void Report(const Failure& failure, const Options& options) {
  const onnx_schema::ModelProto model = ToModel(failure.trial.graph);
  std::cout << "FAILED --seed " << failure.trial.seed << " --graphs 1\n  "
            << failure.verdict.failure << "\n  with "
            << Describe(failure.trial, failure.verdict.progress) << "\n"
            << ToText(model.graph(), "    ") << std::flush;
  if (!options.save) return;
  const std::string path = absl::StrCat(*options.save, "/", failure.trial.seed, ".onnx");
  if (!(std::ofstream(path, std::ios::binary) << model.SerializeAsString())) {
    std::cout << "  cannot write " << path << "\n";
  }
}

struct Job {
  explicit Job(Trial given) : trial(std::move(given)), child(trial) {}

  Trial trial;
  Child child;
};

// Leaves it to the job to collect the exit status.
std::list<Job>::iterator NextToEnd(std::list<Job>& jobs) {
  siginfo_t ended = {};
  PLIANT_CHECK(waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0);
  return llvm::find_if(jobs, [&](const Job& job) { return job.child.pid() == ended.si_pid; });
}

Counts RunAll(const Options& options) {
  constexpr int64_t kGraphsPerNote = 100;
  Counts counts = {{"graphs failed", 0}};
  std::list<Job> jobs;
  for (int64_t started = 0; started < options.graphs || !jobs.empty();) {
    if (started < options.graphs && std::ssize(jobs) < options.jobs) {
      Trial trial = RandomTrial(options.seed + started++, options.target);
      if (options.fusion) trial.builds = {trial.builds[*options.fusion]};
      jobs.emplace_back(std::move(trial));
      continue;
    }
    const auto job = NextToEnd(jobs);
    const Verdict verdict = job->child.Wait();
    for (const auto& [name, count] : verdict.counts) counts[name] += count;
    if (!verdict.failure.empty()) {
      ++counts["graphs failed"];
      Report(Shrink({job->trial, verdict}), options);
    }
    jobs.erase(job);
    if (++counts["graphs"] % kGraphsPerNote == 0) {
      std::cout << counts["graphs"] << " graphs, " << counts["runs"] << " runs\n" << std::flush;
    }
  }
  return counts;
}

bool CoversEnough(const Counts& counts) {
  bool covers = true;
  for (const char* expected : kExpected) {
    if (llvm::any_of(counts, [&](const auto& count) {
          return count.first.find(expected) != std::string::npos;
        })) {
      continue;
    }
    std::cout << "FAILED: the run never reached '" << expected << "'\n";
    covers = false;
  }
  return covers;
}

bool ExportAll(const Options& options, const std::filesystem::path& folder) {
  for (int64_t seed = options.seed; seed < options.seed + options.graphs; ++seed) {
    const absl::Status status =
        Export(RandomTrial(seed, options.target), folder / absl::StrCat(seed));
    if (status.ok()) continue;
    std::cout << "FAILED --seed " << seed << " --graphs 1\n  " << status << "\n";
    return false;
  }
  return true;
}

int Main(const std::vector<std::string>& words) {
  const absl::StatusOr<Options> options = ParseOptions(words);
  if (!options.ok()) {
    std::cerr << "error: " << options.status().message() << "\n" << tools::DescribeFlags(kFlags);
    return 2;
  }
  if (options->exported) return ExportAll(*options, *options->exported) ? 0 : 1;
  const Counts counts = RunAll(*options);
  for (const auto& [name, count] : counts) std::cout << absl::StrFormat("%10d %s\n", count, name);
  const bool covers = !options->is_default_run || CoversEnough(counts);
  return covers && counts.at("graphs failed") == 0 ? 0 : 1;
}

}  // namespace
}  // namespace pliant::property

int main(int argc, char** argv) { return pliant::property::Main({argv + 1, argv + argc}); }
