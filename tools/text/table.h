// Text in aligned columns.
#ifndef PLIANT_TOOLS_TEXT_TABLE_H_
#define PLIANT_TOOLS_TEXT_TABLE_H_

#include <ostream>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace pliant::tools {

class Table {
 public:
  // `alignments` has an 'l' or an 'r' for each column.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  // Takes one cell for each column. They may hold any bytes, and are made Printable.
  void AddRow(std::vector<std::string> cells);

  void Print(std::ostream& out, absl::string_view indent = "") const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace pliant::tools

#endif  // PLIANT_TOOLS_TEXT_TABLE_H_
