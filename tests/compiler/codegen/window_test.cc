// Kernels that read sliding windows in place.
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/compiler/codegen/compiled_model.h"

namespace pliant {
namespace {

// 2 x 3 taps over $C channels. The last window ends at the last element of the input.
constexpr char kConvolution[] = R"ir(!x = f32[n, h, w, $C]
    !rows = f32[n, "max(h - 1, 0)", 2, w, $C]
    !both = f32[n, "max(h - 1, 0)", 2, "$W", 3, $C]
    !patches = f32[n, "max(h - 1, 0)", "$W", 2, 3, $C]
    !lhs = f32["n*max(h - 1, 0)*($W)", "6*$C"]
    !y = f32["n*max(h - 1, 0)*($W)", 70]
    pl.model(%x "x": !x, %k "k": f32["6*$C", 70]) -> ["y"] {
      %rows = pl.window 1 stride 1 dilation 1 %x : (!x) -> !rows
      %both = pl.window 3 stride 1 dilation $D %rows : (!rows) -> !both
      %patches = pl.transpose [0, 1, 3, 2, 4, 5] %both : (!both) -> !patches
      %lhs = pl.reshape %patches : (!patches) -> !lhs
      %y = pl.matmul %lhs, %k : (!lhs, f32["6*$C", 70]) -> !y
      pl.yield %y : !y
    })ir";

TEST_P(KernelTest, MatmulReadsWindowsInPlace) {
  // A run of columns is three taps, and longer than a block of K; or, dilated, one tap.
  for (const auto& [channels, dilation] : {std::pair("90", "1"), std::pair("3", "2")}) {
    const std::string text = absl::StrReplaceAll(kConvolution, {{"$W", "max(w - 2*$D, 0)"}});
    CompiledModel model(absl::StrReplaceAll(text, {{"$C", channels}, {"$D", dilation}}), Options());
    EXPECT_THAT(model.KernelKinds(), ::testing::ElementsAre("matmul"));
    for (int64_t w : Sizes(23)) model.ExpectAgreesAt({{"n", 2}, {"h", 3}, {"w", w}}, kReordered);
    model.ExpectAgreesAt({{"n", 0}, {"h", 3}, {"w", 7}});
    model.ExpectAgreesAt({{"n", 1}, {"h", 1}, {"w", 7}});
    model.ExpectAgreesAt({{"n", 3}, {"h", 11}, {"w", 13}}, kReordered);
  }
}

TEST_P(KernelTest, ReductionOfPaddedWindows) {
  CompiledModel model(R"ir(!x = f32[n, c]
    !padded = f32["n + 2", c]
    !windows = f32["(n + 1)//2", 3, c]
    !y = f32["(n + 1)//2", 1, c]
    pl.model(%x "x": !x) -> ["y"] {
      %fill = pl.constant <f32 [0.5]> : f32[]
      %padded = pl.pad low <1, 0> %x, %fill : (!x, f32[]) -> !padded
      %windows = pl.window 0 stride 2 dilation 1 %padded : (!padded) -> !windows
      %y = pl.reduce max [1] %windows : (!windows) -> !y
      pl.yield %y : !y
    })ir",
                      Options());
  EXPECT_THAT(model.KernelKinds(), ::testing::ElementsAre("reduce"));
  for (int64_t n : {0, 1, 2, 37}) {
    for (int64_t c : Sizes(67)) model.ExpectAgreesAt({{"n", n}, {"c", c}});
  }
}

}  // namespace
}  // namespace pliant
