#include "tools/bench/measure.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace pliant::tools {
namespace {

using ::testing::FieldsAre;

TEST(Measure, SummarizesSamples) {
  EXPECT_THAT(Summarize({7}), FieldsAre(1, 7, 7, 7));
  EXPECT_THAT(Summarize({4, 1, 9, 2}), FieldsAre(4, 3, 1, 9));
  std::vector<double> samples;
  for (int i = 200; i > 0; --i) samples.push_back(i);
  EXPECT_THAT(Summarize(samples), FieldsAre(200, 100.5, 1, 198));
}

}  // namespace
}  // namespace pliant::tools
