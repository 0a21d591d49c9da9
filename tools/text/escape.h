// Making any bytes, such as a name from a model, safe to print.
//
// Each function shows a byte that is not part of valid UTF-8 as \xNN.
#ifndef PLIANT_TOOLS_TEXT_ESCAPE_H_
#define PLIANT_TOOLS_TEXT_ESCAPE_H_

#include <string>

#include "absl/strings/string_view.h"

namespace pliant::tools {

// For a JSON writer, which does the quoting itself.
std::string ValidUtf8(absl::string_view text);

// One line for a terminal: control characters become \xNN too.
std::string Printable(absl::string_view text);

// As Printable, but keeps line breaks.
std::string PrintableLines(absl::string_view text);

// What goes between the quotes of a Graphviz label to show Printable(text).
std::string DotLabel(absl::string_view text);

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TEXT_ESCAPE_H_
