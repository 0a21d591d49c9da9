#include "tools/text/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "shape_analysis/status.h"
#include "tools/text/escape.h"

namespace pliant::tools {
namespace {

// Counts each UTF-8 character as one column.
size_t Width(const std::string& cell) {
  return std::ranges::count_if(cell, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

void Table::AddRow(std::vector<std::string> cells) {
  PLIANT_CHECK(cells.size() == alignments_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::Print(std::ostream& out, absl::string_view indent) const {
  std::vector<size_t> widths(alignments_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  for (const std::vector<std::string>& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line += alignments_[i] == 'r' ? padding + row[i] : row[i] + padding;
      line += "  ";
    }
    out << absl::StripTrailingAsciiWhitespace(line) << '\n';
  }
}

}  // namespace pliant::tools
