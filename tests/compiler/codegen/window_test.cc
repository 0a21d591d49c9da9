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

// The lanes run along the windows, and a tile's windows along the lines.
TEST_P(KernelTest, WindowsOfAnImageWithAnEpilogue) {
  constexpr char kImage[] = R"ir(!x = f32[h, w]
    !padded = f32["h + 2", "w + 2"]
    !rows = f32[h, 3, "w + 2"]
    !both = f32[h, 3, "(w + $S - 1)//$S", 3]
    !sums = f32[h, 1, "(w + $S - 1)//$S", 1]
    pl.model(%x "x": !x, %k "k": f32[1, 3, 1, 3]) -> ["y"] {
      %fill = pl.constant <f32 [0.5]> : f32[]
      %padded = pl.pad low <1, 1> %x, %fill : (!x, f32[]) -> !padded
      %rows = pl.window 0 stride 1 dilation 1 %padded : (!padded) -> !rows
      %both = pl.window 2 stride $S dilation 1 %rows : (!rows) -> !both
      %weights = pl.broadcast %k : (f32[1, 3, 1, 3]) -> !both
      %terms = pl.map mul %both, %weights : (!both, !both) -> !both
      %sums = pl.reduce sum [1, 3] %terms : (!both) -> !sums
      %y = pl.map mul %sums, %sums : (!sums, !sums) -> !sums
      pl.yield %y : !sums
    })ir";
  for (const char* stride : {"1", "2"}) {
    CompiledModel model(absl::StrReplaceAll(kImage, {{"$S", stride}}), Options());
    EXPECT_THAT(model.KernelKinds(), ::testing::ElementsAre("stitch"));
    if (!OnAccelerator())
      EXPECT_THAT(model.VersionAt({{"h", 9}, {"w", 40}}), ::testing::HasSubstr("tiles of windows"));
    for (int64_t h : {0, 1, 6, 7, 9, 58}) {
      for (int64_t w : Sizes(67)) model.ExpectAgreesAt({{"h", h}, {"w", w}}, kReordered);
    }
  }
}

TEST_P(KernelTest, ChannelsAreInterleavedAndTakenApart) {
  constexpr char kBothWays[] = R"ir(
    pl.model(%x "x": $T[$C, n], %z "z": $T[m, $C]) -> ["last", "first"] {
      %last = pl.transpose [1, 0] %x : ($T[$C, n]) -> $T[n, $C]
      %first = pl.transpose [1, 0] %z : ($T[m, $C]) -> $T[$C, m]
      pl.yield %last, %first : $T[n, $C], $T[$C, m]
    })ir";
  for (const auto& [type, channels] : {std::pair("f32", "3"), {"u8", "3"}, {"i64", "2"}}) {
    CompiledModel model(absl::StrReplaceAll(kBothWays, {{"$T", type}, {"$C", channels}}),
                        Options());
    for (int64_t n : Sizes(67)) model.ExpectAgreesAt({{"n", n}, {"m", n}});
  }
}

}  // namespace
}  // namespace pliant
