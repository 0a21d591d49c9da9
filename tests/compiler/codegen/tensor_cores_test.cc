// Matmuls and attention whose operands are 16-bit, rounded or integers. CUDA has tensor cores for
// them, Vulkan may have counterparts, and OpenCL must give the same results without.
#include <cmath>
#include <functional>
#include <iostream>
#include <random>
#include <string>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "llvm/ADT/StringExtras.h"
#include "ral/driver.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

using ir::DType;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// Sums of products that are exact, in another order.
constexpr Tolerance kExactProducts = {.ulps = 64, .absolute = 1e-4};

std::string RandomBytes(int64_t count) {
  std::mt19937 random(count);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string Constant(DType dtype, const std::vector<int64_t>& dims) {
  return absl::Substitute("pl.constant <$0 \"$1\">", ir::stringifyDType(dtype).str(),
                          llvm::toHex(RandomArray(dtype, dims, 99).bytes()));
}

// A layer of a 16-bit model: [m, depth] by weights, plus a bias, rounded again.
std::string HalfLinear(DType half, int64_t depth, int64_t columns) {
  return absl::Substitute(R"(!y = f32[m, $2]
  pl.model(%x "x": $0[m, $1]) -> ["y"] {
    %w = $3 : $0[$1, $2]
    %b = $4 : $0[1, $2]
    %lhs = pl.map cast %x : ($0[m, $1]) -> f32[m, $1]
    %rhs = pl.map cast %w : ($0[$1, $2]) -> f32[$1, $2]
    %bias = pl.map cast %b : ($0[1, $2]) -> f32[1, $2]
    %product = pl.matmul %lhs, %rhs : (f32[m, $1], f32[$1, $2]) -> !y
    %biases = pl.broadcast %bias : (f32[1, $2]) -> !y
    %sum = pl.map add %product, %biases : (!y, !y) -> !y
    %y = pl.map cast %sum : (!y) -> $0[m, $2]
    pl.yield %y : $0[m, $2]
  })",
                          ir::stringifyDType(half).str(), depth, columns,
                          Constant(half, {depth, columns}), Constant(half, {1, columns}));
}

// The weights stay wide in the reference, so the two differ by their rounding.
std::string HalfAttention(const char* half, const char* depth, const char* width) {
  return absl::Substitute(R"(!x = f32[h, s, t]
  !row = f32[h, s, 1]
  pl.model(%q "q": $0[h, s, $1], %k "k": $0[h, t, $1], %v "v": $0[h, t, $2],
           %mask "mask": f32[1, 1, t]) -> ["y"] {
    %queries = pl.map cast %q : ($0[h, s, $1]) -> f32[h, s, $1]
    %rows = pl.map cast %k : ($0[h, t, $1]) -> f32[h, t, $1]
    %values = pl.map cast %v : ($0[h, t, $2]) -> f32[h, t, $2]
    %keys = pl.transpose [0, 2, 1] %rows : (f32[h, t, $1]) -> f32[h, $1, t]
    %scores = pl.matmul %queries, %keys : (f32[h, s, $1], f32[h, $1, t]) -> !x
    %masks = pl.broadcast %mask : (f32[1, 1, t]) -> !x
    %x = pl.map add %scores, %masks : (!x, !x) -> !x
    $3
    %y = pl.matmul %p, %values {rounding = "$0"} : (!x, f32[h, t, $2]) -> f32[h, s, $2]
    pl.yield %y : f32[h, s, $2]
  })",
                          half, depth, width, models::SoftmaxOps(2));
}

// ---- These need no device.

CompileOptions Cuda() { return {.target = "cuda"}; }

TEST(PtxTest, ALayerOfHalvesIsPipelinedAndHasItsEpilogue) {
  const CompiledModel model(HalfLinear(DType::kF16, 256, 1024), Cuda());
  EXPECT_EQ(model.program().weights(0).dtype(), proto::FLOAT16);
  EXPECT_THAT(model.VersionNames(), Contains("tensor cores, large tiles"));
  EXPECT_THAT(model.program().code(0).object(),
              AllOf(HasSubstr("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"),
                    HasSubstr("ldmatrix"), HasSubstr("cp.async.cg"), Not(HasSubstr("fma."))));
}

TEST(PtxTest, TheLibraryTakesALargeLayerOfHalvesWhole) {
  const CompiledModel model(HalfLinear(DType::kBF16, 256, 1024), Cuda());
  const auto is_kernel = [](const proto::Step& step) { return step.has_kernel(); };
  const proto::Version& version =
      llvm::find_if(model.program().steps(), is_kernel)->kernel().versions(0);
  ASSERT_EQ(version.launches_size(), 1);
  const proto::MatmulCall& call = version.launches(0).call().matmul();
  EXPECT_TRUE(call.narrow_operands() && call.narrow_result() && call.has_bias());
  EXPECT_EQ(call.rounding(), proto::MatmulCall::TO_BF16);
}

TEST(PtxTest, OneQueryHasItsKeysDivided) {
  const CompiledModel model(HalfAttention("f16", "64", "64"), Cuda());
  const auto version = [&](int64_t queries, int64_t keys) {
    return model.VersionAt({{"h", 8}, {"s", queries}, {"t", keys}});
  };
  EXPECT_EQ(version(1, 2000), "online softmax, tensor cores, split keys");
  EXPECT_EQ(version(1, 100), "online softmax, tensor cores");
  EXPECT_EQ(version(2000, 2000), "online softmax, tensor cores");
}

// ---- These run.

class TensorCoresTest : public KernelTest {};

TEST_P(TensorCoresTest, LayersOfHalvesAgreeInEveryVersion) {
  // The second has more slices than stages in every tiling, and the third has no aligned vector.
  for (const auto& [half, depth, columns] :
       {std::tuple(DType::kBF16, 40, 136), std::tuple(DType::kF16, 1048, 24),
        std::tuple(DType::kF16, 37, 19)}) {
    SCOPED_TRACE(depth);
    CompiledModel model(HalfLinear(half, depth, columns), Options());
    for (int64_t m : {0, 1, 17, 129})
      model.ExpectAgreesAt({{"m", m}}, {.ulps = 1, .absolute = 1e-4});
  }
}

TEST_P(TensorCoresTest, MoreRowsGetLargerTilesAndThenTheLibrary) {
  if (GetParam().device != "cuda") GTEST_SKIP() << "only CUDA has these versions";
  CompiledModel model(HalfLinear(DType::kF16, 16, 2048), Options());
  EXPECT_EQ(model.VersionThatRuns({{"m", 1}}), "tensor cores, small tiles");
  EXPECT_EQ(model.VersionThatRuns({{"m", 200}}), "tensor cores, medium tiles");
  EXPECT_EQ(model.VersionThatRuns({{"m", 2048}}), "cuBLASLt");
}

TEST_P(TensorCoresTest, VulkanTakesTheInstructionsThatTheDeviceReports) {
  if (GetParam().device != "vulkan") GTEST_SKIP() << "only Vulkan has these versions";
  ral::Properties device = ral::FindDriver("vulkan")->open({}).value()->properties();
  const auto expected = [&](const char* ability, const std::string& name) {
    std::cout << ability << " = " << device.abilities[ability] << '\n';
    return device.abilities[ability] != 0 ? name + ", large tiles" : "large tiles";
  };
  CompiledModel halves(HalfLinear(DType::kF16, 40, 1024), Options());
  EXPECT_EQ(halves.VersionThatRuns({{"m", 1}}), "small tiles");
  EXPECT_EQ(halves.VersionThatRuns({{"m", 200}}),
            expected("device_matrices", "cooperative matrices"));
  CompiledModel bytes(R"(pl.model(%x "x": u8[m, 8], %w "w": i8[8, 1024]) -> ["y"] {
    %y = pl.matmul %x, %w : (u8[m, 8], i8[8, 1024]) -> i32[m, 1024]
    pl.yield %y : i32[m, 1024]
  })",
                      Options());
  EXPECT_EQ(bytes.VersionThatRuns({{"m", 200}}), expected("device_dot_products", "dot products"));
}

TEST_P(TensorCoresTest, OperandsMayLieEitherWay) {
  for (const char* dtype : {"f16", "u8"}) {
    const bool is_float = dtype[0] == 'f';
    CompiledModel model(absl::Substitute(R"(
    pl.model(%x "x": $0[b, k, 48], %w "w": $1[b, k, 32]) -> ["y"] {
      %lhs = pl.transpose [0, 2, 1] %x : ($0[b, k, 48]) -> $0[b, 48, k]
      %y = pl.matmul %lhs, %w : ($0[b, 48, k], $1[b, k, 32]) -> $2[b, 48, 32]
      pl.yield %y : $2[b, 48, 32]
    })",
                                         dtype, is_float ? "f16" : "i8", is_float ? "f32" : "i32"),
                        Options());
    for (int64_t k : {0, 1, 67}) model.ExpectAgreesAt({{"b", 2}, {"k", k}}, kExactProducts);
  }
}

TEST_P(TensorCoresTest, BytesAreMultipliedExactly) {
  CompiledModel model(absl::Substitute(R"(pl.model(%x "x": u8[m, 208]) -> ["y"] {
    %w = pl.constant <i8 "$0"> : i8[208, 72]
    %y = pl.matmul %x, %w : (u8[m, 208], i8[208, 72]) -> i32[m, 72]
    pl.yield %y : i32[m, 72]
  })",
                                       llvm::toHex(RandomBytes(208 * 72))),
                      Options());
  if (GetParam().device == "cuda") {
    EXPECT_THAT(model.program().code(0).object(),
                AllOf(HasSubstr("m16n8k32.row.col.s32.u8.s8.s32"), HasSubstr("cp.async.cg")));
  }
  for (int64_t m : {1, 70}) model.ExpectAgrees({{DType::kU8, {m, 208}, RandomBytes(m * 208)}});
}

// The scale is a power of two, so that rounding the weights loses nothing.
TEST_P(TensorCoresTest, NibblesStayPackedUntilTheyAreRead) {
  CompiledModel model(absl::Substitute(R"(!w = f32[40, 96]
  pl.model(%x "x": f16[m, 96]) -> ["y"] {
    %bytes = pl.constant <u8 "$0"> : u8[40, 48]
    %nibbles = pl.nibbles %bytes : (u8[40, 48]) -> u4[40, 96]
    %zero = pl.constant <u4 [8]> : u4[1, 1]
    %zeros = pl.broadcast %zero : (u4[1, 1]) -> u4[40, 96]
    %scale = pl.constant <f32 [0.125]> : f32[1, 1]
    %scales = pl.broadcast %scale : (f32[1, 1]) -> !w
    %rows = pl.map dequantize %nibbles, %zeros, %scales : (u4[40, 96], u4[40, 96], !w) -> !w
    %w = pl.transpose [1, 0] %rows : (!w) -> f32[96, 40]
    %lhs = pl.map cast %x : (f16[m, 96]) -> f32[m, 96]
    %y = pl.matmul %lhs, %w {rounding = "f16"} : (f32[m, 96], f32[96, 40]) -> f32[m, 40]
    pl.yield %y : f32[m, 40]
  })",
                                       llvm::toHex(RandomBytes(40 * 48))),
                      Options());
  EXPECT_EQ(model.KernelKinds().size(), 1);
  EXPECT_EQ(model.program().weights(0).bytes(), 40 * 48);
  if (GetParam().device == "cuda")
    EXPECT_THAT(model.program().code(0).object(), HasSubstr(".f16.f16"));
  for (int64_t m : {1, 33}) model.ExpectAgreesAt({{"m", m}}, kExactProducts);
}

// Only the sum of two f16 inputs could overflow f16.
TEST_P(TensorCoresTest, AnOperandThatMayOverflowStaysWide) {
  CompiledModel model(absl::Substitute(R"(!x = f32[m, 72]
  pl.model(%x "x": f16[m, 72]) -> ["y"] {
    %w = $0 : f16[72, 24]
    %rhs = pl.map cast %w : (f16[72, 24]) -> f32[72, 24]
    %wide = pl.map cast %x : (f16[m, 72]) -> !x
    %lhs = pl.map add %wide, %wide : (!x, !x) -> !x
    %y = pl.matmul %lhs, %rhs {rounding = "f16"} : (!x, f32[72, 24]) -> f32[m, 24]
    pl.yield %y : f32[m, 24]
  })",
                                       Constant(DType::kF16, {72, 24})),
                      Options());
  if (GetParam().device == "cuda")
    EXPECT_THAT(model.program().code(0).object(), HasSubstr(".tf32"));
  Arrays inputs = model.RandomInputs({{"m", 19}});
  for (int64_t row = 0; row < 19; ++row) inputs[0].SetFloat(row * 73, 60'000);
  model.ExpectAgrees(inputs, {{.ulps = 64, .absolute = 0.1}});
}

TEST_P(TensorCoresTest, AttentionAgreesAtEveryLength) {
  for (const auto& [half, error] : {std::pair("f16", 1e-3), std::pair("bf16", 8e-3)}) {
    CompiledModel model(HalfAttention(half, "24", "40"), Options());
    EXPECT_THAT(model.VersionNames().front(),
                StartsWith(GetParam().device == "cuda" ? "online softmax, tensor" : "online"));
    for (const auto& [queries, keys] :
         {std::pair(0, 3), std::pair(2, 0), std::pair(1, 1), std::pair(129, 65), std::pair(3, 530)})
      model.ExpectAgreesAt({{"h", 2}, {"s", queries}, {"t", keys}}, {.absolute = error});
  }
}

TEST_P(TensorCoresTest, AttentionTakesHeadsOfAnyWidth) {
  CompiledModel any(HalfAttention("f16", "d", "w"), Options());
  for (const auto& [depth, width] : {std::pair(0, 1), std::pair(128, 131), std::pair(129, 7)}) {
    any.ExpectAgreesAt({{"h", 1}, {"s", 17}, {"t", 70}, {"d", depth}, {"w", width}},
                       {.absolute = 1e-3});
  }
  CompiledModel(HalfAttention("f16", "256", "256"), Options())
      .ExpectAgreesAt({{"h", 1}, {"s", 17}, {"t", 70}}, {.absolute = 1e-3});
}

TEST_P(TensorCoresTest, AttentionSurvivesMaskedKeysAndRisingScores) {
  constexpr int64_t kKeys = 300;
  CompiledModel model(HalfAttention("f16", "16", "16"), Options());
  for (const std::function<double(int64_t)>& mask : models::HardMasks()) {
    Arrays inputs = model.RandomInputs({{"h", 1}, {"s", 3}, {"t", kKeys}});
    for (int64_t key = 0; key < kKeys; ++key) inputs[3].SetFloat(key, mask(key));
    model.ExpectAgrees(inputs, {{.absolute = 1e-3}});
  }
}

INSTANTIATE_TEST_SUITE_P(Device, TensorCoresTest, ::testing::ValuesIn(GpuTargets()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace pliant
