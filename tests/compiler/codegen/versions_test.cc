// Which versions a kernel gets, which one a call picks, and the memory that it takes.
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

// Nothing here runs, so any machine can test the level with 16 lanes.
CompileOptions SixteenLanes() { return {.cpu_levels = {"x86-64-v4"}}; }

std::string Checked(std::string model, const std::string& condition) {
  return model.insert(model.rfind("pl.yield"),
                      absl::Substitute("pl.check <\"$0\"> else \"fails\" <>\n", condition));
}

constexpr char kAdd[] = R"(pl.model(%x "x": f32[n], %y "y": f32[m]) -> ["sum"] {
  %ys = pl.broadcast %y : (f32[m]) -> f32[n]
  %sum = pl.map add %x, %ys : (f32[n], f32[n]) -> f32[n]
  pl.yield %sum : f32[n]
})";

TEST(VersionsTest, ALoopAvoidsBroadcastsAndTailsWhereItCan) {
  const CompiledModel model(kAdd, SixteenLanes());
  EXPECT_EQ(model.VersionAt({{"n", 32}, {"m", 32}}), "loop, no broadcast, whole vectors");
  EXPECT_EQ(model.VersionAt({{"n", 33}, {"m", 33}}), "loop, no broadcast");
  EXPECT_EQ(model.VersionAt({{"n", 32}, {"m", 1}}), "loop");
}

TEST(VersionsTest, StridedReadsTakeNarrowIndicesWhileTheyFit) {
  const std::string text = R"(pl.model(%x "x": f32[n, 5]) -> ["y"] {
    %y = pl.slice from <0, 1> by <1, 1> %x : (f32[n, 5]) -> f32[n, 1]
    pl.yield %y : f32[n, 1]
  })";
  const CompiledModel model(text, SixteenLanes());
  EXPECT_EQ(model.VersionAt({{"n", INT32_MAX / 5}}), "loop, 32-bit indices");
  EXPECT_EQ(model.VersionAt({{"n", INT32_MAX / 5 + 1}}), "loop");
  EXPECT_THAT(CompiledModel(Checked(text, "n <= 1000"), SixteenLanes()).VersionNames(),
              ElementsAre("loop, whole vectors", "loop"));
}

TEST(VersionsTest, AReductionGoesByTheShapeOfItsRows) {
  const CompiledModel model(models::Reduce("sum", "f32", 1), SixteenLanes());
  EXPECT_EQ(model.VersionAt({{"r", 1}, {"c", 1 << 20}}), "few long rows");
  EXPECT_EQ(model.VersionAt({{"r", 1000}, {"c", 3}}), "many short rows");
  EXPECT_EQ(model.VersionAt({{"r", 1000}, {"c", 1 << 20}}), "rows, whole vectors");
  EXPECT_EQ(model.VersionAt({{"r", 2}, {"c", 3}}), "rows");
}

TEST(VersionsTest, SoftmaxLeavesScratchForRowsThatAreFewOrHuge) {
  const CompiledModel model(models::Softmax(), SixteenLanes());
  EXPECT_EQ(model.VersionAt({{"r", 1}, {"c", 50257}}), "few long rows");
  EXPECT_EQ(model.VersionAt({{"r", 100}, {"c", 1 << 20}}), "few long rows");
  EXPECT_EQ(model.VersionAt({{"r", 100}, {"c", 50257}}), "rows");
}

TEST(VersionsTest, AMatmulGoesByItsRows) {
  const CompiledModel model(models::Linear(8, 64), SixteenLanes());
  EXPECT_EQ(model.VersionAt({{"m", 1}}), "one row");
  EXPECT_EQ(model.VersionAt({{"m", 8}}), "few rows");
  EXPECT_EQ(model.VersionAt({{"m", 128}}), "many rows");
}

TEST(VersionsTest, AGuardDoesNotUndoWhatFusionProved) {
  CompiledModel model(R"(pl.model(%x "x": f32[m, 1]) -> ["y"] {
    %w = pl.constant <f32 "0000803F00000040"> : f32[1, 2]
    %p = pl.matmul %x, %w : (f32[m, 1], f32[1, 2]) -> f32[m, 2]
    %t = pl.transpose [1, 0] %p : (f32[m, 2]) -> f32[2, m]
    %y = pl.reshape %t : (f32[2, m]) -> f32["2*m"]
    pl.yield %y : f32["2*m"]
  })");
  EXPECT_THAT(model.VersionNames(), ::testing::Contains("one row"));
  for (int64_t m : {1, 3}) model.ExpectAgreesAt({{"m", m}});
}

TEST(VersionsTest, FactsDropVersions) {
  const auto names = [](const std::string& text, const char* condition) {
    return CompiledModel(Checked(text, condition), SixteenLanes()).VersionNames();
  };
  const std::string sum = models::Reduce("sum", "f32", 1);
  EXPECT_THAT(names(kAdd, "n == m"), ElementsAre("loop, whole vectors", "loop"));
  EXPECT_THAT(names(Checked(kAdd, "n == m"), "n % 32 == 0"), ElementsAre("loop"));
  EXPECT_THAT(names(sum, "c <= 512"),
              ElementsAre("many short rows", "rows, whole vectors", "rows"));
  EXPECT_THAT(names(sum, "c == 384"), ElementsAre("rows"));
  EXPECT_THAT(names(models::Linear(8, 64), "m == 1"), ElementsAre("one row"));
  EXPECT_THAT(names(models::Linear(8, 64), "m >= 100"), ElementsAre("many rows"));
}

TEST(VersionsTest, WithoutVersionsOnlyTheGeneralOneIsLeft) {
  EXPECT_THAT(CompiledModel(models::Softmax(), {.versions = false}).VersionNames(),
              ElementsAre("rows"));
}

TEST(VersionsTest, FactsDropTheTailOrTheMainLoop) {
  const auto bytes = [](const char* condition) {
    CompileOptions options = SixteenLanes();
    options.versions = false;
    const std::string text = Checked(models::Maps(ir::DType::kF32, {ir::MapKind::kErf}), condition);
    return CompiledModel(text, options).program().code(0).object().size();
  };
  const size_t both = bytes("n >= 1");
  EXPECT_LT(bytes("n % 16 == 0"), both);
  EXPECT_LT(bytes("n <= 15"), both);
}

TEST(VersionsTest, AttentionsMemoryIsLinearInTheLength) {
  const CompiledModel model(models::Attention(true), SixteenLanes());
  const auto bytes = [&](int64_t length) {
    return model.Preview({{"h", 4}, {"s", length}, {"t", length}}).peak_bytes;
  };
  EXPECT_THAT(model.VersionAt({{"h", 4}, {"s", 4096}, {"t", 4096}}), StartsWith("online softmax"));
  EXPECT_EQ(bytes(16384) - bytes(8192), 2 * (bytes(8192) - bytes(4096)));
  EXPECT_LT(bytes(4096), 4096 * 4096 * 4 / 8);
}

TEST(VersionsTest, KernelsEqualUpToDimNamesAreCompiledOnce) {
  const auto functions = [](const char* second) {
    CompiledModel model(absl::Substitute(R"(pl.model(%x "x": f32[n], %y "y": f32[m]) -> ["a", "b"] {
      %a = pl.map exp %x : (f32[n]) -> f32[n]
      %b = pl.map $0 %y : (f32[m]) -> f32[m]
      pl.yield %a, %b : f32[n], f32[m]
    })",
                                         second));
    EXPECT_THAT(model.KernelKinds(), ElementsAre("loop", "loop"));
    model.ExpectAgreesAt({{"n", 5}, {"m", 37}}, {.ulps = 7});
    return model.program().code(0).functions_size();
  };
  EXPECT_EQ(2 * functions("exp"), functions("tanh"));
}

}  // namespace
}  // namespace pliant
