// The subcommands of `pliant`. Each is defined in the file of its name.
#ifndef PLIANT_TOOLS_COMMANDS_COMMAND_H_
#define PLIANT_TOOLS_COMMANDS_COMMAND_H_

#include <ostream>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "tools/flags/flags.h"

namespace pliant::tools {

struct Command {
  absl::string_view name;
  absl::string_view summary;
  absl::string_view usage;  // What follows the name
  absl::string_view description;
  std::vector<Flag> flags;  // Its own. Every command takes CompileFlags() as well.
  absl::Status (*run)(const Arguments& arguments, std::ostream& out);
};

Command CompileCommand();
Command RunCommand();
Command CheckCommand();
Command BenchCommand();
Command InspectCommand();

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_COMMANDS_COMMAND_H_
