// Stitched kernels whose steps differ in layout, which softmax and attention do not reach.
#include "gmock/gmock.h"
#include "tests/compiler/codegen/compiled_model.h"

namespace pliant {
namespace {

// Each has inputs over a, b and c, and becomes one kernel.
constexpr const char* kModels[] = {
    // Rows that are [a, b] on one side of a reshape, and a scalar of each row as a result.
    R"(!x = f32[a, b, c]
    !flat = f32["a*b", c]
    pl.model(%x "x": !x) -> ["collapsed", "sum"] {
      %flat = pl.reshape %x : (!x) -> !flat
      %sum = pl.reduce sum [1] %flat : (!flat) -> f32["a*b", 1]
      %row = pl.reshape %sum : (f32["a*b", 1]) -> f32[a, b, 1]
      %tanh = pl.map tanh %row : (f32[a, b, 1]) -> f32[a, b, 1]
      %all = pl.broadcast %tanh : (f32[a, b, 1]) -> !x
      %y = pl.map sub %x, %all : (!x, !x) -> !x
      pl.yield %y, %sum : !x, f32["a*b", 1]
    })",
    // A column reduction within each row.
    R"(!x = f32[a, b, c]
    pl.model(%x "x": !x) -> ["columns"] {
      %exp = pl.map exp %x : (!x) -> !x
      %sum = pl.reduce sum [1] %exp : (!x) -> f32[a, 1, c]
      %sums = pl.broadcast %sum : (f32[a, 1, c]) -> !x
      %y = pl.map div %exp, %sums : (!x, !x) -> !x
      pl.yield %y : !x
    })",
    // A stage that is read backwards and transposed, so it must be whole first.
    R"(!x = f32[a, b, c]
    !t = f32[a, c, b]
    pl.model(%x "x": !x) -> ["moved"] {
      %exp = pl.map exp %x : (!x) -> !x
      %max = pl.reduce max [1, 2] %exp : (!x) -> f32[a, 1, 1]
      %maxes = pl.broadcast %max : (f32[a, 1, 1]) -> !t
      %back = pl.slice from <0, 0, "c - 1"> by <1, 1, -1> %exp : (!x) -> !x
      %t = pl.transpose [0, 2, 1] %back : (!x) -> !t
      %y = pl.map sub %t, %maxes : (!t, !t) -> !t
      pl.yield %y : !t
    })",
    // A reduction along the lanes that leaves several elements in each row.
    R"(!x = i32[a, 3, b, c]
    !kept = i32[a, 1, b, 1]
    pl.model(%x "x": !x) -> ["several"] {
      %sum = pl.reduce sum [1, 3] %x : (!x) -> !kept
      %sums = pl.broadcast %sum : (!kept) -> !x
      %y = pl.map sub %x, %sums : (!x, !x) -> !x
      pl.yield %y : !x
    })",
    // Stages of other widths than a float's.
    R"(!x = f16[a, b, c]
    !mask = bool[a, b, c]
    !wide = i64[a, b, c]
    pl.model(%x "x": !x, %y "y": !x) -> ["mask", "counted"] {
      %mask = pl.map lt %x, %y : (!x, !x) -> !mask
      %ones = pl.map cast %mask : (!mask) -> !wide
      %count = pl.reduce sum [2] %ones : (!wide) -> i64[a, b, 1]
      %counts = pl.broadcast %count : (i64[a, b, 1]) -> !wide
      %at = pl.iota 2 : !wide
      %z = pl.map select %mask, %counts, %at : (!mask, !wide, !wide) -> !wide
      pl.yield %mask, %z : !mask, !wide
    })",
    // A reduction that feeds a matmul's epilogue, beside a stage that is a result too.
    R"(!x = f32[a, b, c]
    !y = f32[a, b, 5]
    pl.model(%x "x": !x, %v "v": f32[a, c, 5]) -> ["exp", "late"] {
      %exp = pl.map exp %x : (!x) -> !x
      %sum = pl.reduce sum [2] %exp : (!x) -> f32[a, b, 1]
      %product = pl.matmul %exp, %v : (!x, f32[a, c, 5]) -> !y
      %sums = pl.broadcast %sum : (f32[a, b, 1]) -> !y
      %y = pl.map div %product, %sums : (!y, !y) -> !y
      pl.yield %exp, %y : !x, !y
    })"};

TEST_P(KernelTest, StitchedStepsOfDifferentLayouts) {
  for (const char* text : kModels) {
    CompiledModel model(text, Options());
    SCOPED_TRACE(model.program().outputs(0).name());
    EXPECT_THAT(model.KernelKinds(), ::testing::ElementsAre("stitch"));
    for (int64_t b : {0, 1, 53}) {
      for (int64_t c : Sizes(67)) model.ExpectAgreesAt({{"a", 2}, {"b", b}, {"c", c}}, kReordered);
    }
    model.ExpectAgreesAt({{"a", 0}, {"b", 2}, {"c", 2}});
    model.ExpectAgreesAt({{"a", 1}, {"b", 2}, {"c", 4099}}, kReordered);
  }
}

}  // namespace
}  // namespace pliant
