#include "tools/text/escape.h"

#include <sstream>

#include "gtest/gtest.h"
#include "tools/text/table.h"

namespace pliant::tools {
namespace {

TEST(Escape, ShowsInvalidUtf8AsBytes) {
  const char* const cases[][2] = {
      {"größe 長 😀", "größe 長 😀"},
      {"a\xffz", R"(a\xffz)"},
      {"cut\xe9\x95", R"(cut\xe9\x95)"},
      {"\xc0\xaf", R"(\xc0\xaf)"},                  // An overlong '/'
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},          // A surrogate
      {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},  // Past U+10FFFF
  };
  for (const auto& [text, shown] : cases) {
    EXPECT_EQ(ValidUtf8(text), shown);
    EXPECT_EQ(Printable(text), shown);
  }
}

TEST(Escape, KeepsControlCharactersFromTheTerminal) {
  const std::string text("a\n\0\x1b[2J\xc2\x9b", 9);
  EXPECT_EQ(ValidUtf8(text), text);
  EXPECT_EQ(Printable(text), R"(a\x0a\x00\x1b[2J\xc2\x9b)");
  EXPECT_EQ(PrintableLines(text), "a\n\\x00\\x1b[2J\\xc2\\x9b");
}

TEST(Escape, DotLabelsStayText) {
  EXPECT_EQ(DotLabel("\"]; x \\N &lt;\n\\"), R"(\"]; x \\N &amp;lt;\\x0a\\)");
}

TEST(Table, AlignsByCharacterAndDropsEmptyColumns) {
  Table table("llrl");
  table.AddRow({"größe", "", "1", ""});
  table.AddRow({"a\t", "", "100", "x"});
  std::ostringstream out;
  table.Print(out, "> ");
  EXPECT_EQ(out.str(), "> größe    1\n> a\\x09  100  x\n");
}

}  // namespace
}  // namespace pliant::tools
