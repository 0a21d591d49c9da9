// The program in the folder that scripts/gpu-bundle makes. It has the `check` and `bench` of
// `pliant`, for compiled models only, and the commands that let encoders travel without weights.
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/gpu_bundle/encoder_commands.h"
#include "shape_analysis/status.h"
#include "tools/commands/command.h"
#include "tools/text/escape.h"

namespace pliant::bench {
namespace {

absl::Status Execute(absl::Span<const std::string> words) {
  const tools::Command commands[] = {tools::CheckCommand(), tools::BenchCommand(), ExportCommand(),
                                     PackCommand(), RestoreCommand()};
  std::string usage = "expected one of these commands:";
  for (const tools::Command& command : commands) {
    if (!words.empty() && words[0] == command.name) {
      PLIANT_ASSIGN_OR_RETURN(const auto arguments,
                              tools::Arguments::Parse(words.subspan(1), command.flags));
      return command.run(arguments, std::cout);
    }
    absl::StrAppend(&usage, "\n  ", command.name, " ", command.usage, "\n      ", command.summary);
  }
  return tools::UsageError(usage);
}

}  // namespace
}  // namespace pliant::bench

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const absl::Status status = pliant::bench::Execute(words);
  if (status.ok()) return 0;
  std::cerr << "error: " << pliant::tools::PrintableLines(status.message()) << '\n';
  return pliant::tools::IsUsageError(status) ? 2 : 1;
}
