// The program `pliant`. docs/reference/command-line.md is the manual.
#ifndef PLIANT_TOOLS_COMMAND_LINE_H_
#define PLIANT_TOOLS_COMMAND_LINE_H_

#include <ostream>
#include <string>

#include "absl/types/span.h"

namespace pliant::tools {

// `words` are those after the program's name. Returns the exit status: 0 if done, 1 if refused, 2
// for bad usage. The last two put the cause on `errors`.
int RunCommandLine(absl::Span<const std::string> words, std::ostream& out, std::ostream& errors);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_COMMAND_LINE_H_
