#include "tools/text/progress_line.h"

#include <atomic>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace pliant::tools {
namespace {

TEST(ProgressLineTest, WritesNothingBeforeItsDelay) {
  std::string shown;
  ProgressLine([&](const std::string& text) { shown += text; }, std::chrono::hours(1))
      .SetStage("import");
  EXPECT_EQ(shown, "");
}

TEST(ProgressLineTest, NamesTheStageAndErasesItself) {
  std::string shown;
  std::atomic<bool> named = false;
  const auto write = [&](const std::string& text) {
    shown += text;
    if (text.find("compiling: simplify (") != std::string::npos) named = true;
    named.notify_one();
  };
  {
    ProgressLine line(write, {});
    line.SetStage("simplify");
    named.wait(false);
  }
  EXPECT_THAT(shown, ::testing::EndsWith(" s)\r\x1b[K"));
}

}  // namespace
}  // namespace pliant::tools
