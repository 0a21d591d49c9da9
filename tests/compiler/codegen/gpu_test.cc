// What only the GPU code generator does. The kernel tests in the other files run on GPUs too.
#include <bit>
#include <cmath>
#include <thread>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using enum ir::MapKind;

constexpr char kBroadcastSum[] = R"(pl.model(%x "x": f32[n], %y "y": f32[m]) -> ["sum"] {
  %ys = pl.broadcast %y : (f32[m]) -> f32[n]
  %sum = pl.map add %x, %ys : (f32[n], f32[n]) -> f32[n]
  pl.yield %sum : f32[n]
})";

constexpr char kHalfMatmul[] = R"(pl.model(%x "x": $0[m, k], %w "w": $1[k, n]) -> ["y"] {
  %lhs = pl.map cast %x : ($0[m, k]) -> f32[m, k]
  %rhs = pl.map cast %w : ($1[k, n]) -> f32[k, n]
  %product = pl.matmul %lhs, %rhs : (f32[m, k], f32[k, n]) -> f32[m, n]
  %y = pl.map cast %product : (f32[m, n]) -> $0[m, n]
  pl.yield %y : $0[m, n]
})";

const proto::Kernel& LastKernel(const CompiledModel& model) {
  const auto is_kernel = [](const proto::Step& step) { return step.has_kernel(); };
  return llvm::find_if(llvm::reverse(model.program().steps()), is_kernel)->kernel();
}

// ---- These need no device.

CompileOptions Cuda() { return {.target = "cuda"}; }

TEST(PtxTest, ALoopMoves128BitsWhereTheLengthAllows) {
  const CompiledModel model(kBroadcastSum, Cuda());
  EXPECT_EQ(model.VersionAt({{"n", 32}, {"m", 32}}), "vectors, no broadcast");
  EXPECT_EQ(model.VersionAt({{"n", 32}, {"m", 1}}), "vectors");
  EXPECT_EQ(model.VersionAt({{"n", 33}, {"m", 33}}), "loop");
  EXPECT_EQ(model.VersionAt({{"n", int64_t{1} << 31}, {"m", 1}}), "loop, 64-bit indices");
  const std::string& ptx = model.program().code(0).object();
  EXPECT_THAT(ptx, ContainsRegex(R"(ld\.global(\.nc)?\.(v4\.[bf]32|v2\.b64))"));
  EXPECT_THAT(ptx, ContainsRegex(R"(st\.global\.(v4\.[bf]32|v2\.b64))"));
}

TEST(PtxTest, NoKernelNeedsALibraryOrAStack) {
  for (const std::string& text : {models::Maps(ir::DType::kF32, models::KindsFor(ir::DType::kF32)),
                                  models::Softmax(), models::Attention(true)}) {
    const CompiledModel model(text, Cuda());
    EXPECT_EQ(LastKernel(model).host_reason(), "");
    EXPECT_THAT(model.program().code(0).object(), Not(ContainsRegex(R"(\.func|\.local)")));
  }
}

TEST(PtxTest, AttentionNeedsNoMemoryForItsScores) {
  const CompiledModel model(models::Attention(false), Cuda());
  const CallPreview call = model.Preview({{"h", 8}, {"s", 100'000}, {"t", 100'000}});
  EXPECT_EQ(call.kernels[0].version, "online softmax");
  EXPECT_EQ(call.arena_bytes + call.workspace_bytes, 0);
}

// What the library may round the operands of the last kernel to.
int64_t LibraryRounding(const CompiledModel& model) {
  const proto::Launch& launch = LastKernel(model).versions(0).launches(0);
  EXPECT_TRUE(launch.call().has_matmul());
  return launch.call().matmul().rounding();
}

TEST(PtxTest, TheLibraryRoundsOnlyWhatLosesNothingOrOnRequest) {
  const auto rounding = [](const char* lhs, const char* rhs, bool allow_tf32) {
    const CompiledModel model(absl::Substitute(kHalfMatmul, lhs, rhs),
                              {.target = "cuda", .allow_tf32 = allow_tf32});
    return LibraryRounding(model);
  };
  EXPECT_EQ(rounding("f32", "f32", false), 0);
  EXPECT_EQ(rounding("f32", "f32", true), 1);
  EXPECT_EQ(rounding("f16", "f16", false), 2);
  EXPECT_EQ(rounding("bf16", "bf16", true), 3);
  EXPECT_EQ(rounding("f16", "f32", false), 0);
  EXPECT_EQ(rounding("f16", "bf16", false), 0);
}

TEST(PtxTest, TheLibraryAddsTheBiasItself) {
  const CompiledModel model(models::Linear(96, 80), Cuda());
  const proto::Version& version = LastKernel(model).versions(0);
  EXPECT_EQ(version.name(), "cuBLASLt");
  EXPECT_EQ(version.launches_size(), 1);
  EXPECT_THAT(CompiledModel(models::Linear(96, 80), {.target = "opencl"}).VersionNames(),
              Each(HasSubstr("tiles")));
}

TEST(DeviceCodeTest, DoesNotDependOnWhatElseTheProcessCompiles) {
  for (const char* target : {"cuda", "opencl"}) {
    const auto code_of = [=](const std::string& text) {
      return CompiledModel(text, {.target = target}).program().code(0).object();
    };
    const std::string first = code_of(models::Softmax());
    for (int round = 0; round < 3; ++round) {
      const std::jthread other(code_of, kBroadcastSum);
      EXPECT_TRUE(code_of(models::Softmax()) == first);
    }
  }
}

// ---- These run.

class GpuTest : public KernelTest {};

TEST_P(GpuTest, ARowGoesToMoreThreadsTheLongerItIs) {
  CompiledModel model(models::Reduce("sum", "f32", 1), Options());
  EXPECT_EQ(model.VersionThatRuns({{"r", 2}, {"c", 9}}), "thread per result");
  EXPECT_EQ(model.VersionThatRuns({{"r", 2}, {"c", 200}}), "warp per row");
  EXPECT_EQ(model.VersionThatRuns({{"r", 2}, {"c", 500}}), "block per row");
  EXPECT_EQ(model.VersionThatRuns({{"r", 2}, {"c", 40'000}}), "two stages");
  // These fill a device of 256 units even with a warp for each.
  EXPECT_EQ(model.VersionThatRuns({{"r", 8192}, {"c", 500}}), "warp per row");
}

TEST_P(GpuTest, ARowThatSharedMemoryCannotHoldIsNotStitched) {
  CompiledModel model(models::Softmax(), Options());
  EXPECT_EQ(model.VersionThatRuns({{"r", 2}, {"c", 100}}), "warp per row");
  EXPECT_EQ(model.VersionThatRuns({{"r", 2}, {"c", 5000}}), "block per row");
  // Forcing runs only the versions that fit.
  model.ExpectAgreesAt({{"r", 1}, {"c", 3'000'017}}, {.ulps = 32});
}

TEST_P(GpuTest, TheOnlineSoftmaxSurvivesMaskedBlocksAndRisingScores) {
  constexpr int64_t kKeys = 300;
  CompiledModel model(models::Attention(true), Options());
  EXPECT_THAT(model.VersionNames(), Each(HasSubstr("online softmax")));
  for (const std::function<double(int64_t)>& mask : models::HardMasks()) {
    Arrays inputs = model.RandomInputs({{"h", 1}, {"s", 33}, {"t", kKeys}});
    for (int64_t key = 0; key < kKeys; ++key) inputs[3].SetFloat(key, mask(key));
    model.ExpectAgrees(inputs, {kReordered});
  }
}

TEST_P(GpuTest, AttentionTakesHeadsOfAnyWidth) {
  CompiledModel model(absl::StrReplaceAll(models::Attention(false), {{"24", "d"}}), Options());
  for (int64_t d : {0, 1, 64, 65, 128, 131}) {
    model.ExpectAgreesAt({{"h", 2}, {"s", 33}, {"t", 70}, {"d", d}}, kReordered);
  }
}

TEST_P(GpuTest, HalfAttentionHasTheOnlineSoftmaxToo) {
  CompiledModel model(absl::Substitute(R"(!q = f32[h, s, 8]
  !x = f32[h, s, t]
  !half = f16[h, s, t]
  !row = f32[h, s, 1]
  pl.model(%q "q": f16[h, s, 8], %k "k": f32[h, 8, t], %v "v": f32[h, t, 8]) -> ["y"] {
    %queries = pl.map cast %q : (f16[h, s, 8]) -> !q
    %product = pl.matmul %queries, %k : (!q, f32[h, 8, t]) -> !x
    %scores = pl.map cast %product : (!x) -> !half
    %x = pl.map cast %scores : (!half) -> !x
    $0
    %rounded = pl.map cast %p : (!x) -> !half
    %weights = pl.map cast %rounded : (!half) -> !x
    %y = pl.matmul %weights, %v : (!x, f32[h, t, 8]) -> !q
    pl.yield %y : !q
  })",
                                       models::SoftmaxOps(2)),
                      Options());
  EXPECT_THAT(model.VersionNames(), Each(HasSubstr("online softmax")));
  model.ExpectAgreesAt({{"h", 2}, {"s", 33}, {"t", 70}}, {.absolute = 1e-3});
}

TEST_P(GpuTest, TheLastUpdateOfAScatterWins) {
  for (const char* dtype : {"f32", "bool", "f16", "i64"}) {
    CompiledModel model(absl::Substitute(R"(
    pl.model(%x "x": $0[r, 3], %at "at": i64[n, 2], %new "new": $0[n, 2]) -> ["y"] {
      %y = pl.scatter %x, %at, %new : ($0[r, 3], i64[n, 2], $0[n, 2]) -> $0[r, 3]
      pl.yield %y : $0[r, 3]
    })",
                                         dtype),
                        Options());
    EXPECT_EQ(LastKernel(model).host_reason(), "");
    // The random positions are below 3.
    for (int64_t n : {0, 1, 700}) model.ExpectAgreesAt({{"r", 100}, {"n", n}});
  }
}

TEST_P(GpuTest, HalfMatmulsAgreeInEveryVersion) {
  for (const char* half : {"f16", "bf16"}) {
    CompiledModel model(absl::Substitute(kHalfMatmul, half, half), Options());
    model.ExpectAgreesAt({{"m", 67}, {"k", 131}, {"n", 72}}, {.ulps = 1, .absolute = 1e-4});
  }
}

TEST_P(GpuTest, FunctionsOfTheCLibraryAreWithinAnUlp) {
  constexpr uint32_t kStep = 260'009;
  reference::Array x(ir::DType::kF32, {UINT32_MAX / kStep});
  reference::Array y = RandomArray(ir::DType::kF32, x.dims(), 0);
  for (int64_t i = 0; i < x.size(); ++i) {
    x.SetFloat(i, std::bit_cast<float>(static_cast<uint32_t>(i) * kStep));
    y.SetFloat(i, i % 3 == 0 ? std::round(y.FloatAt(i) * 8) : y.FloatAt(i) * 8);
  }
  CompileOptions options = Options();
  options.versions = false;
  CompiledModel model(
      models::Maps(ir::DType::kF32, {kExpm1, kLog, kLog1p, kSin, kCos, kTan, kAsin, kAcos, kAtan,
                                     kSinh, kCosh, kAsinh, kAcosh, kAtanh, kPow, kRem}),
      options);
  model.ExpectAgrees({x, y, y, reference::Array(ir::DType::kBool, x.dims())}, {{.ulps = 1}});
}

// Resize and its like take the floor of a quotient for an index.
TEST_P(GpuTest, QuotientsOfWholeNumbersAreCorrectlyRounded) {
  constexpr int64_t kMost = 400;
  reference::Array x(ir::DType::kF32, {kMost * kMost});
  reference::Array y = x;
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t row = i / kMost;
    x.SetFloat(i, static_cast<double>(row));
    y.SetFloat(i, static_cast<double>(i % kMost + 1));
  }
  CompiledModel model(models::Maps(ir::DType::kF32, {kDiv}), Options());
  model.ExpectAgrees({x, y, y, reference::Array(ir::DType::kBool, x.dims())});
}

TEST_P(GpuTest, AKernelThatNeedsTheCLibraryRunsOnTheHost) {
  CompiledModel model(models::Maps(ir::DType::kF64, {kSin}), Options());
  EXPECT_THAT(model.KernelKinds(), ElementsAre("loop"));
  EXPECT_EQ(LastKernel(model).host_reason(), "it needs sin from the C library");
  model.ExpectAgreesAt({{"n", 37}}, {.ulps = 1});
}

INSTANTIATE_TEST_SUITE_P(Device, GpuTest, ::testing::ValuesIn(GpuTargets()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace pliant
