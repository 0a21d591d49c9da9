#include "tools/flags/flags.h"

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace pliant::tools {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr Flag kFlags[] = {
    {.name = "--output", .value = "FILE", .help = "Where to write.", .alias = "-o"},
    {"--input", "NAME=FILE", "An input.", true},
    {"--count", "N", "How many."},
    {"--json", "", "Print JSON."},
    {.name = "--color", .value = "WHEN", .help = "Use colours.", .implied = "always"},
};

std::vector<std::string> Words(absl::string_view line) {
  return absl::StrSplit(line, ' ', absl::SkipEmpty());
}

absl::StatusOr<Arguments> Parse(absl::string_view line) {
  return Arguments::Parse(Words(line), kFlags);
}

void ExpectUsageError(const absl::Status& status, const std::string& message) {
  EXPECT_TRUE(IsUsageError(status)) << message;
  EXPECT_THAT(std::string(status.message()), HasSubstr(message));
}

TEST(Flags, MixesBothSpellingsWithOperands) {
  const auto arguments = Parse("a --input x=1 -o out --input=y==2 - --json -- --count");
  ASSERT_TRUE(arguments.ok()) << arguments.status();
  EXPECT_THAT(arguments->operands(), ElementsAre("a", "-", "--count"));
  EXPECT_THAT(arguments->Values("--input"), ElementsAre("x=1", "y==2"));
  EXPECT_EQ(arguments->Text("--output"), "out");
  EXPECT_TRUE(arguments->Has("--json"));
  EXPECT_EQ(*arguments->Integer("--count", 0, 9), std::nullopt);
}

TEST(Flags, AnOptionalValueNeedsItsEqualsSign) {
  const auto bare = Parse("--color never");
  ASSERT_TRUE(bare.ok()) << bare.status();
  EXPECT_EQ(bare->Text("--color"), "always");
  EXPECT_THAT(bare->operands(), ElementsAre("never"));
  EXPECT_EQ(Parse("--color=never")->Text("--color"), "never");
  ExpectUsageError(Parse("--color=").status(), "--color needs a value: WHEN");
  ExpectUsageError(Parse("--color --color=never").status(), "given more than once");
}

TEST(Flags, RefusesMistakes) {
  const char* const cases[][2] = {
      {"--jsn", "'jsn' does not exist"},
      {"--json=1", "--json takes no value"},
      {"--json=x", "--json takes no value"},
      {"--json=true", "--json takes no value"},
      {"--count", "'count' is missing an argument"},
      {"--count=", "--count needs a value"},
      {"-o --json", "--output needs a value"},
      {"-o a --output b", "given more than once"},
  };
  for (const auto& [line, message] : cases) ExpectUsageError(Parse(line).status(), message);
  ExpectUsageError(Parse("")->OnlyOperand("MODEL").status(), "MODEL is missing");
  ExpectUsageError(Parse("a b")->OnlyOperand("MODEL").status(), "got 'a', 'b'");
  EXPECT_FALSE(IsUsageError(absl::InvalidArgumentError("a refusal")));
}

TEST(Flags, ChecksValues) {
  EXPECT_EQ(*Parse("--count -3")->Integer("--count", -3, 9), -3);
  EXPECT_EQ(*Parse("--count 0.5")->PositiveNumber("--count"), 0.5);
  EXPECT_EQ(*Parse("--count two")->Choice("--count", {"one", "two"}), 1U);
  for (const std::string value : {"0", "10", "1.5", "2x", "99999999999999999999"}) {
    ExpectUsageError(Parse("--count=" + value)->Integer("--count", 1, 9).status(),
                     "from 1 to 9, not '" + value + "'");
  }
  for (const std::string value : {"0", "-1", "nan", "inf", "x"}) {
    ExpectUsageError(Parse("--count=" + value)->PositiveNumber("--count").status(), "positive");
  }
  ExpectUsageError(Parse("--count 3")->Choice("--count", {"one", "two"}).status(), "one, two");
}

TEST(Flags, HelpAlignsAndWraps) {
  const Flag flags[] = {kFlags[0],
                        {"--a-flag-with-a-very-long-name", "N",
                         "This text is too long for what is left of a line, so it takes two."}};
  EXPECT_EQ(DescribeFlags(flags),
            "  -o, --output FILE             Where to write.\n"
            "      --a-flag-with-a-very-long-name N\n"
            "                                This text is too long for what is left of a\n"
            "                                line, so it takes two.\n");
}

TEST(DimFlag, ReadsSizesAndRanges) {
  const auto dims = ParseDimFlags({"past + seq=0,8", "a=b=1..512", "a=b=7"});
  ASSERT_TRUE(dims.ok()) << dims.status();
  EXPECT_THAT(*dims, ElementsAre(testing::FieldsAre("past + seq", ElementsAre(0, 8), false),
                                 testing::FieldsAre("a=b", ElementsAre(1, 512), true),
                                 testing::FieldsAre("a=b", ElementsAre(7), false)));
}

TEST(DimFlag, RefusesMistakes) {
  const char* const cases[][2] = {
      {"n", "expected a name"},       {"=1", "expected a name"},
      {"n=", "'' is not a size"},     {"n=-1", "'-1' is not a size"},
      {"n=1,,2", "'' is not a size"}, {"n=1..", "'' is not a size"},
      {"n=1,2..3", "'1,2' is not"},   {"n=5..4", "smaller size first"},
      {"n=1..2..3", "MIN..MAX"},      {"n=1 n=2", "more than once"},
  };
  for (const auto& [line, message] : cases) {
    ExpectUsageError(ParseDimFlags(Words(line)).status(), message);
  }
}

}  // namespace
}  // namespace pliant::tools
