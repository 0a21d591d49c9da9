// Who computes each element: every schedule, in every version, at the sizes where loops end.
#include <cfloat>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "ral/cpu/host.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

using ::testing::ElementsAre;

TEST_P(KernelTest, LoopWithPossibleBroadcasts) {
  CompiledModel model(R"(!x = f32[r, c]
  pl.model(%x "x": !x, %y "y": f32[a, b]) -> ["sum", "narrow"] {
    %ys = pl.broadcast %y : (f32[a, b]) -> !x
    %sum = pl.map add %x, %ys : (!x, !x) -> !x
    %narrow = pl.map cast %sum : (!x) -> f16[r, c]
    pl.yield %sum, %narrow : !x, f16[r, c]
  })",
                      Options());
  EXPECT_THAT(model.KernelKinds(), ElementsAre("loop"));
  for (int64_t c : Sizes(10007)) {
    for (int64_t a : {1, 3}) {
      for (int64_t b : {int64_t{1}, c})
        model.ExpectAgreesAt({{"r", 3}, {"c", c}, {"a", a}, {"b", b}});
    }
  }
}

TEST_P(KernelTest, LoopThroughSlicesPadsAndConcats) {
  CompiledModel model(R"(!all = i64[r, "2*c + (c + 1) // 2 + 3"]
  pl.model(%x "x": i64[r, c], %fill "fill": i64[]) -> ["y"] {
    %back = pl.slice from <0, "c - 1"> by <1, -1> %x : (i64[r, c]) -> i64[r, c]
    %even = pl.slice from <0, 0> by <1, 2> %x : (i64[r, c]) -> i64[r, "(c + 1) // 2"]
    %padded = pl.pad low <1, 2> %x, %fill : (i64[r, c], i64[]) -> i64[r, "c + 3"]
    %all = pl.concat 1 %back, %padded, %even
        : (i64[r, c], i64[r, "c + 3"], i64[r, "(c + 1) // 2"]) -> !all
    %column = pl.iota 1 : !all
    %y = pl.map add %all, %column : (!all, !all) -> !all
    pl.yield %y : !all
  })",
                      Options());
  EXPECT_THAT(model.KernelKinds(), ElementsAre("loop"));
  for (int64_t c : Sizes(4099)) {
    for (int64_t r : {0, 1, 3}) model.ExpectAgreesAt({{"r", r}, {"c", c}});
  }
}

constexpr char kGatherElements[] = R"(pl.model(%t "t": f32[rows], %i "i": i32[n]) -> ["y"] {
  %y = pl.gather [-1] %t, %i : (f32[rows], i32[n]) -> f32[n] loc("lookup")
  pl.yield %y : f32[n]
})";

constexpr char kGatherRows[] = R"(pl.model(%t "t": f32[rows, c], %i "i": i64[n, 1]) -> ["y"] {
  %is = pl.broadcast %i : (i64[n, 1]) -> i64[n, c]
  %y = pl.gather [-1, 1] %t, %is : (f32[rows, c], i64[n, c]) -> f32[n, c] loc("lookup")
  pl.yield %y : f32[n, c]
})";

TEST_P(KernelTest, GatherNamesTheFirstBadIndex) {
  for (const char* text : {kGatherElements, kGatherRows}) {
    CompiledModel model(text, Options());
    for (int64_t n : Sizes(211)) model.ExpectAgreesAt({{"rows", 3}, {"n", n}, {"c", n}});
    const int64_t n = GetParam().lanes + 2;
    for (int64_t at = 0; at + 1 < n; ++at) {
      Arrays inputs = model.RandomInputs({{"rows", 3}, {"n", n}, {"c", 5}});
      inputs[1].SetInteger(at, -3);
      model.ExpectAgrees(inputs);
      if (!OnAccelerator()) inputs[1].SetInteger(n - 1, 77);  // A GPU may name any of them.
      for (int64_t bad : {3, -4, INT32_MAX, INT32_MIN}) {
        inputs[1].SetInteger(at, bad);
        model.ExpectFails(
            inputs,
            absl::Substitute("lookup reads index $0, which is outside its table of 3 rows", bad));
      }
    }
    model.ExpectFails(model.RandomInputs({{"rows", 0}, {"n", 1}, {"c", 1}}), "table of 0 rows");
  }
}

TEST_P(KernelTest, Transpose) {
  for (const char* dtype : {"f32", "i64", "f16", "bool"}) {
    CompiledModel model(models::Transpose(dtype), Options());
    ExpectVersion(model, "transpose", "transpose", "loop");
    for (int64_t a : Sizes(101)) {
      for (int64_t b : Sizes(67)) model.ExpectAgreesAt({{"a", a}, {"b", b}});
    }
  }
}

TEST_P(KernelTest, RowAndColumnReductions) {
  for (auto [kind, dtype] : {std::pair("sum", "f32"), std::pair("max", "f64"),
                             std::pair("min", "i8"), std::pair("product", "u64")}) {
    for (int axis : {0, 1}) {
      SCOPED_TRACE(absl::Substitute("$0 along $1", kind, axis));
      CompiledModel model(models::Reduce(kind, dtype, axis), Options());
      axis == 0 ? ExpectVersion(model, "columns", "columns", "reduce")
                : ExpectVersion(model, "rows", "block per row", "reduce");
      for (int64_t r : Sizes(67)) {
        for (int64_t c : Sizes(131)) model.ExpectAgreesAt({{"r", r}, {"c", c}}, kReordered);
      }
      model.ExpectAgreesAt({{"r", 2}, {"c", 10007}}, kReordered);
      model.ExpectAgreesAt({{"r", 10007}, {"c", 2}}, kReordered);
    }
  }
}

TEST_P(KernelTest, ReductionOverAxesThatAreApart) {
  CompiledModel model(R"(pl.model(%x "x": i32[a, b, c]) -> ["y"] {
    %y = pl.reduce sum [0, 2] %x : (i32[a, b, c]) -> i32[1, b, 1]
    pl.yield %y : i32[1, b, 1]
  })",
                      Options());
  for (int64_t a : {0, 1, 5}) {
    for (int64_t c : Sizes(4099)) model.ExpectAgreesAt({{"a", a}, {"b", 3}, {"c", c}});
  }
}

TEST_P(KernelTest, MaxKeepsNanFromAnyPositionAndIgnoresIdleLanes) {
  for (int axis : {0, 1}) {
    CompiledModel model(models::Reduce("max", "f32", axis), Options());
    const int64_t n = 5 * GetParam().lanes + 3;
    Arrays inputs = model.RandomInputs({{"r", n}, {"c", n}});
    for (int64_t i = 0; i < n * n; ++i) inputs[0].SetFloat(i, inputs[0].FloatAt(i) - 2);
    model.ExpectAgrees(inputs);
    for (int64_t i = 0; i < n; ++i) inputs[0].SetFloat(i * n + i, NAN);
    model.ExpectAgrees(inputs);
  }
}

// Added one by one in f32, these would be off by almost 1%.
TEST_P(KernelTest, ALongSumStaysAccurate) {
  constexpr int64_t kTerms = 1'000'003;
  for (int axis : {0, 1}) {
    CompiledModel model(models::Reduce("sum", "f32", axis), Options());
    reference::Array x(ir::DType::kF32, {axis == 0 ? kTerms : 1, axis == 0 ? 1 : kTerms});
    for (int64_t i = 0; i < kTerms; ++i) x.SetFloat(i, 0.1);
    model.ExpectAgrees({x}, {{.absolute = 0.1 * kTerms * 3e-5}});
  }
}

TEST_P(KernelTest, Scans) {
  CompiledModel model(R"(pl.model(%x "x": f32[r, c], %i "i": i32[r, c]) -> ["along", "down"] {
    %along = pl.scan sum 1 %x : (f32[r, c]) -> f32[r, c]
    %down = pl.scan max 0 %i : (i32[r, c]) -> i32[r, c]
    pl.yield %along, %down : f32[r, c], i32[r, c]
  })",
                      Options());
  EXPECT_THAT(model.KernelKinds(), ElementsAre("scan", "scan"));
  for (int64_t r : Sizes(67)) {
    for (int64_t c : Sizes(131)) model.ExpectAgreesAt({{"r", r}, {"c", c}}, kReordered);
  }
}

TEST_P(KernelTest, MatmulByPackedWeights) {
  for (auto [depth, columns] : {std::pair(1, 3), std::pair(19, 128), std::pair(521, 67)}) {
    CompiledModel model(models::Linear(depth, columns), Options());
    EXPECT_EQ(model.program().weights(0).layout() == proto::Weight::PANELS_16, !OnAccelerator());
    for (int64_t m : {0, 1, 2, 3, 4, 5, 6, 7, 13, 18, 19, 192, 193, 389}) {
      model.ExpectAgreesAt({{"m", m}}, kReordered);
    }
  }
}

constexpr char kBatchedMatmul[] = R"(
pl.model(%x "x": f32[b, m, k], %w "w": f32[b, k, n]) -> ["y"] {
  %y = pl.matmul %x, %w : (f32[b, m, k], f32[b, k, n]) -> f32[b, m, n]
  pl.yield %y : f32[b, m, n]
})";

constexpr char kMatmulThroughViews[] = R"(
pl.model(%x "x": f32[b, k, m], %w "w": f32[1, n, k]) -> ["y"] {
  %lhs = pl.transpose [0, 2, 1] %x : (f32[b, k, m]) -> f32[b, m, k]
  %one = pl.transpose [0, 2, 1] %w : (f32[1, n, k]) -> f32[1, k, n]
  %rhs = pl.broadcast %one : (f32[1, k, n]) -> f32[b, k, n]
  %product = pl.matmul %lhs, %rhs : (f32[b, m, k], f32[b, k, n]) -> f32[b, m, n]
  %y = pl.transpose [2, 0, 1] %product : (f32[b, m, n]) -> f32[n, b, m]
  pl.yield %y : f32[n, b, m]
})";

TEST_P(KernelTest, MatmulOfTwoInputs) {
  for (const char* text : {kBatchedMatmul, kMatmulThroughViews}) {
    CompiledModel model(text, Options());
    EXPECT_THAT(model.KernelKinds(), ElementsAre("matmul"));
    for (int64_t k : Sizes(37)) {
      for (int64_t n : Sizes(131)) {
        model.ExpectAgreesAt({{"b", 2}, {"m", (k + n) % 8}, {"k", k}, {"n", n}}, kReordered);
      }
    }
    model.ExpectAgreesAt({{"b", 0}, {"m", 2}, {"k", 2}, {"n", 2}});
    model.ExpectAgreesAt({{"b", 1}, {"m", 193}, {"k", 521}, {"n", 67}}, kReordered);
  }
}

TEST_P(KernelTest, OneRowReadsTheRightOperandInPlace) {
  if (OnAccelerator()) GTEST_SKIP() << "only a CPU has a schedule for one row";
  for (const char* text : {kBatchedMatmul, kMatmulThroughViews}) {
    // A known width decides how many vectors go together.
    for (const char* width : {"n", "1", "32", "80", "96"}) {
      CompiledModel model(absl::StrReplaceAll(text, {{"n]", absl::StrCat(width, "]")},
                                                     {"n,", absl::StrCat(width, ",")}}),
                          Options());
      EXPECT_THAT(model.VersionNames(), ::testing::Contains("one row"));
      for (int64_t k : {0, 1, 17, 257, 4099}) {
        if (*width != 'n') {
          model.ExpectAgreesAt({{"b", 2}, {"m", 1}, {"k", k}}, kReordered);
          continue;
        }
        for (int64_t n : Sizes(131))
          model.ExpectAgreesAt({{"b", 2}, {"m", 1}, {"k", k}, {"n", n}}, kReordered);
      }
    }
  }
}

TEST_P(KernelTest, IntegerMatmulIsExact) {
  CompiledModel model(R"(
  pl.model(%x "x": u8[m, k], %w "w": i8[k, n]) -> ["y"] {
    %y = pl.matmul %x, %w : (u8[m, k], i8[k, n]) -> i32[m, n]
    pl.yield %y : i32[m, n]
  })",
                      Options());
  // Odd products of one sign pass 2^24 soonest, and the longest sum wraps.
  for (int64_t k : {0, 1, 256, 259, 4099, 68001}) {
    for (auto [m, n] : {std::pair(1, 3), std::pair(7, 67)}) {
      reference::Array x(ir::DType::kU8, {m, k});
      reference::Array w(ir::DType::kI8, {k, n});
      for (int64_t i = 0; i < x.size(); ++i) x.SetInteger(i, i / k % 2 == 0 ? 255 : 255 - i % 3);
      for (int64_t i = 0; i < w.size(); ++i) w.SetInteger(i, i % n % 2 == 0 ? 127 : -128 + i % 5);
      model.ExpectAgrees({x, w});
    }
  }
}

TEST_P(KernelTest, MatmulsOfDifferentWidthsInOneKernel) {
  CompiledModel model(R"(
  pl.model(%x "x": f32[m, 9], %v "v": f32[9, 70], %w "w": f32[9, 3]) -> ["a", "b", "tanh"] {
    %a = pl.matmul %x, %v : (f32[m, 9], f32[9, 70]) -> f32[m, 70]
    %b = pl.matmul %x, %w : (f32[m, 9], f32[9, 3]) -> f32[m, 3]
    %tanh = pl.map tanh %b : (f32[m, 3]) -> f32[m, 3]
    pl.yield %a, %b, %tanh : f32[m, 70], f32[m, 3], f32[m, 3]
  })",
                      Options());
  EXPECT_THAT(model.KernelKinds(), ElementsAre("matmul"));
  for (int64_t m : Sizes(211)) model.ExpectAgreesAt({{"m", m}}, kReordered);
}

TEST_P(KernelTest, SoftmaxStitchedAndUnstitched) {
  CompiledModel model(models::Softmax(), Options());
  ExpectVersion(model, "few long rows", "launch per step", "launch per step");
  ExpectVersion(model, "rows", "block per row", "rows");
  for (int64_t r : {0, 1, 3}) {
    for (int64_t c : Sizes(10007)) model.ExpectAgreesAt({{"r", r}, {"c", c}}, {.ulps = 32});
  }
}

TEST_P(KernelTest, SoftmaxIsAccurateDownToDenormalsAndKeepsNan) {
  CompiledModel model(models::Softmax(), Options());
  constexpr int64_t kRows = 12'001;
  reference::Array x(ir::DType::kF32, {kRows, 2});
  for (int64_t r = 0; r < kRows; ++r) {
    x.SetFloat(2 * r, 0);
    x.SetFloat(2 * r + 1, static_cast<double>(-r) / 100);
  }
  model.ExpectAgrees({x}, {{.ulps = 6}});
  for (double edge : {-FLT_MAX, FLT_MAX, -INFINITY, INFINITY, NAN}) {
    Arrays inputs = model.RandomInputs({{"r", 1}, {"c", 70}});
    inputs[0].SetFloat(5, edge);
    model.ExpectAgrees(inputs, {{.ulps = 32}});
  }
}

TEST_P(KernelTest, Attention) {
  for (bool zeroes_nan : {false, true}) {
    CompiledModel model(models::Attention(zeroes_nan), Options());
    EXPECT_THAT(model.KernelKinds(), ElementsAre("attention"));
    for (int64_t s : {0, 1, 7, 49, 101}) {
      for (int64_t t : Sizes(131)) model.ExpectAgreesAt({{"h", 2}, {"s", s}, {"t", t}}, kReordered);
    }
    model.ExpectAgreesAt({{"h", 1}, {"s", 53}, {"t", 521}}, kReordered);

    // With all keys masked, -FLT_MAX gives the mean of V, and -inf gives NaN unless that is zeroed.
    for (double low : {double{-FLT_MAX}, double{-INFINITY}}) {
      Arrays inputs = model.RandomInputs({{"h", 2}, {"s", 5}, {"t", 37}});
      for (int64_t t = 0; t < 33; ++t) inputs[3].SetFloat(t, low);
      model.ExpectAgrees(inputs, {kReordered});
      for (int64_t t = 33; t < 37; ++t) inputs[3].SetFloat(t, low);
      model.ExpectAgrees(inputs, {kReordered});
      const double first = model.Run(inputs).value()[0].FloatAt(0);
      EXPECT_EQ(std::isnan(first), std::isinf(low) && !zeroes_nan);
      EXPECT_EQ(first == 0, std::isinf(low) && zeroes_nan);
    }
  }
}

TEST(ThreadsTest, ResultsAreIdenticalForAnyNumberOfThreads) {
  if (ral::cpu::ThreadCount(2) < 2) GTEST_SKIP() << "this process may use only one CPU";
  const std::pair<std::string, DimValues> cases[] = {
      {models::Reduce("sum", "f32", 1), {{"r", 1}, {"c", 1'000'003}}},
      {models::Reduce("sum", "f32", 0), {{"r", 1009}, {"c", 1009}}},
      {models::Softmax(), {{"r", 3}, {"c", 100'003}}},
      {models::Linear(521, 131), {{"m", 389}}},
      {models::Linear(521, 64), {{"m", 101}}},
      {models::Attention(false), {{"h", 3}, {"s", 211}, {"t", 211}}}};
  for (const auto& [text, dims] : cases) {
    CompiledModel model(text);
    const Arrays inputs = model.RandomInputs(dims);
    const Arrays alone = model.Run(inputs).value();
    for (int threads : {2, 3, 8}) {
      const Arrays shared = model.Run(inputs, {}, {.threads = threads}).value();
      EXPECT_EQ(FirstDifference(shared[0], alone[0], {}), "") << text.substr(0, 200);
    }
  }
}

}  // namespace
}  // namespace pliant
