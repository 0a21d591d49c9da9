// The program in the folder that scripts/gpu-bundle makes. It is all of `pliant` in one file that
// needs only the C library, with the further commands that the bundle's script gives it.
#include <iostream>
#include <string>
#include <vector>

#include "bench/gpu_bundle/commands.h"
#include "shape_analysis/status.h"
#include "tools/command_line.h"
#include "tools/text/escape.h"

namespace pliant::bench {
namespace {

absl::Status Execute(const tools::Command& command, absl::Span<const std::string> words) {
  PLIANT_ASSIGN_OR_RETURN(const auto arguments, tools::Arguments::Parse(words, command.flags));
  return command.run(arguments, std::cout);
}

int Main(absl::Span<const std::string> words) {
  for (const tools::Command& command :
       {ExportCommand(), RecordCommand(), DeviceCommand(), TimeCommand(), StreamCommand()}) {
    if (words.empty() || words[0] != command.name) continue;
    const absl::Status status = Execute(command, words.subspan(1));
    if (status.ok()) return 0;
    std::cerr << "error: " << tools::PrintableLines(status.message()) << '\n';
    if (!tools::IsUsageError(status)) return 1;
    std::cerr << "usage: runner " << command.name << ' ' << command.usage << '\n'
              << tools::DescribeFlags(command.flags);
    return 2;
  }
  return tools::RunCommandLine(words, std::cout, std::cerr);
}

}  // namespace
}  // namespace pliant::bench

int main(int argc, char** argv) {
  return pliant::bench::Main(std::vector<std::string>(argv + 1, argv + argc));
}
