#include "tools/command_line.h"

#include <algorithm>
#include <new>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "llvm/Config/llvm-config.h"
#include "proto/file.h"
#include "shape_analysis/status.h"
#include "tools/commands/command.h"
#include "tools/flags/compile_flags.h"
#include "tools/text/escape.h"
#include "tools/text/table.h"

namespace pliant::tools {
namespace {

bool IsHelpFlag(const std::string& word) { return word == "--help" || word == "-h"; }

void PrintOverview(absl::Span<const Command> commands, std::ostream& out) {
  out << "usage: pliant COMMAND [ARGUMENT]...\n\n"
         "Pliant compiles an ONNX model once and runs it at every input shape.\n\nCommands:\n";
  Table table("ll");
  for (const Command& command : commands) {
    table.AddRow({std::string(command.name), std::string(command.summary)});
  }
  table.Print(out, "  ");
  out << "\n`pliant COMMAND --help` describes one, and `pliant --version` names this release.\n"
         "Exit status: 0 if done, 1 if refused, 2 for bad usage.\n";
}

void PrintHelp(const Command& command, std::ostream& out) {
  out << "usage: pliant " << command.name << ' ' << command.usage << "\n\n"
      << command.description << "\n\nFlags:\n"
      << DescribeFlags(command.flags) << "\nFlags for compiling an ONNX model:\n"
      << DescribeFlags(CompileFlags());
}

absl::Status Execute(const Command& command, absl::Span<const std::string> words,
                     std::ostream& out) try {
  if (std::any_of(words.begin(), std::ranges::find(words, "--"), IsHelpFlag)) {
    PrintHelp(command, out);
    return absl::OkStatus();
  }
  std::vector<Flag> flags = command.flags;
  flags.insert(flags.end(), CompileFlags().begin(), CompileFlags().end());
  PLIANT_ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, flags));
  return command.run(arguments, out);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
} catch (const std::system_error& error) {  // Such as no room for a thread's stack
  return absl::ResourceExhaustedError(error.what());
}

absl::Status ExecuteWithoutCommand(absl::Span<const Command> commands,
                                   absl::Span<const std::string> words, std::ostream& out) {
  if (words.empty()) return UsageError("COMMAND is missing");
  if (IsHelpFlag(words[0]) || words[0] == "help") {
    PrintOverview(commands, out);
  } else if (words[0] == "--version") {
    out << "pliant " PLIANT_VERSION " (file format " << proto::kFormatVersion
        << ", LLVM " LLVM_VERSION_STRING ")\n";
  } else {
    return UsageError(absl::StrCat("unknown command '", words[0], "'"));
  }
  return absl::OkStatus();
}

}  // namespace

int RunCommandLine(absl::Span<const std::string> words, std::ostream& out, std::ostream& errors) {
  const Command commands[] = {CompileCommand(), RunCommand(), CheckCommand(), BenchCommand(),
                              InspectCommand()};
  const Command* command = nullptr;
  for (const Command& candidate : commands) {
    if (!words.empty() && words[0] == candidate.name) command = &candidate;
  }
  absl::Status status = command != nullptr ? Execute(*command, words.subspan(1), out)
                                           : ExecuteWithoutCommand(commands, words, out);
  if (!out.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;

  errors << "error: " << PrintableLines(status.message()) << '\n';
  if (!IsUsageError(status)) return 1;
  if (command == nullptr) {
    PrintOverview(commands, errors);
  } else {
    errors << "usage: pliant " << command->name << ' ' << command->usage << "\nSee `pliant "
           << command->name << " --help`.\n";
  }
  return 2;
}

}  // namespace pliant::tools
