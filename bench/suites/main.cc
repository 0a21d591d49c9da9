// The command line of pliant-benchmarks.
#include <bit>
#include <iostream>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "bench/suites/harness.h"
#include "compiler/codegen/cpu/levels.h"
#include "ral/cpu/host.h"
#include "shape_analysis/status.h"
#include "tools/flags/flags.h"

namespace pliant::bench {
namespace {

constexpr tools::Flag kFlags[] = {
    {"--cpu", "LEVEL", "Compile for this level, such as x86-64-v3 (default: this CPU's best)"},
    {"--threads", "N,N,...", "The counts of threads to time (default: 1 and all)"},
};

void PrintHelp() {
  std::cout << "Times Pliant on generated models.\n\n" << tools::DescribeFlags(kFlags) << "\n";
  benchmark::PrintDefaultHelp();
}

absl::StatusOr<std::string> ChooseLevel(const tools::Arguments& arguments) {
  const auto target = codegen::cpu::FindLevel(arguments.Text("--cpu").value_or(""));
  if (!target.ok()) return tools::UsageError(target.status().message());
  const std::vector<std::string> features = absl::StrSplit((*target)->features, ',');
  PLIANT_RETURN_IF_ERROR(ral::cpu::CheckHostSupports((*target)->architecture, features));
  return (*target)->level;
}

absl::StatusOr<std::set<int>> ChooseThreads(const tools::Arguments& arguments) {
  const std::optional<std::string> list = arguments.Text("--threads");
  if (!list) return std::set{1, ral::cpu::ThreadCount(0)};
  const int cpus = ral::cpu::ThreadCount(std::numeric_limits<int>::max());
  std::set<int> counts;
  for (const absl::string_view word : absl::StrSplit(*list, ',')) {
    int count = 0;
    if (!absl::SimpleAtoi(word, &count) || count < 1 || count > cpus) {
      return tools::UsageError(absl::StrCat("--threads takes counts from 1 to ", cpus,
                                            ", the CPUs of this process, not '", word, "'"));
    }
    counts.insert(count);
  }
  return counts;
}

absl::Status Run(const std::vector<std::string>& words) {
  PLIANT_ASSIGN_OR_RETURN(const auto arguments, tools::Arguments::Parse(words, kFlags));
  if (!arguments.operands().empty()) {
    return tools::UsageError("unexpected '" + arguments.operands().front() +
                             "'; choose benchmarks with --benchmark_filter=REGEX");
  }
  PLIANT_ASSIGN_OR_RETURN(const std::string level, ChooseLevel(arguments));
  PLIANT_ASSIGN_OR_RETURN(const std::set<int> threads, ChooseThreads(arguments));
  benchmark::AddCustomContext("cpu_level", level);

  Harness harness(level, {threads.begin(), threads.end()});
  for (const Limit limit : {Limit::kFmaPeak, Limit::kReadBandwidth, Limit::kCopyBandwidth}) {
    // The powers of two show where the machine stops scaling.
    for (int count = 1; count <= *threads.rbegin(); ++count) {
      if (threads.contains(count) || std::has_single_bit<unsigned>(count)) {
        harness.AddProbe(limit, count);
      }
    }
  }
  AddSuites(harness);

  const size_t chosen = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  if (chosen == 0) return tools::UsageError("no benchmark ran; --benchmark_list_tests names them");
  return harness.has_failed() ? absl::UnknownError("a benchmark failed") : absl::OkStatus();
}

}  // namespace
}  // namespace pliant::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv, pliant::bench::PrintHelp);  // Takes its own flags out.
  const absl::Status status = pliant::bench::Run({argv + 1, argv + argc});
  if (status.ok()) return 0;
  std::cerr << "error: " << status.message() << "\n";
  return pliant::tools::IsUsageError(status) ? 2 : 1;
}
