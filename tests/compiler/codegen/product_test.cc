// Matmuls of every type, with each level's instructions. The operands are small whole numbers and
// powers of two, which no allowed rounding changes, so the results must be exact.
#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/cpu/levels.h"
#include "gmock/gmock.h"
#include "llvm/ADT/StringExtras.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

using ir::DType;
using reference::Array;

class ProductTest : public KernelTest {};

// Around one and two matrix registers, more tiles than decode by themselves, and two blocks.
constexpr int64_t kRowCounts[] = {0, 1, 2, 7, 17, 37, 197};

Array Integers(DType dtype, const std::vector<int64_t>& dims, int64_t least, int64_t greatest) {
  std::mt19937 random(dims.back());
  Array array(dtype, dims);
  for (int64_t i = 0; i < array.size(); ++i) {
    const int64_t value = least + static_cast<int64_t>(random() % (greatest - least + 1));
    ir::IsFloat(dtype) ? array.SetFloat(i, value) : array.SetInteger(i, value);
  }
  return array;
}

// Each block of 16 reaches 127, so rounding it to 8 bits changes nothing.
Array Activations(int64_t rows, int64_t depth) {
  Array x = Integers(DType::kF32, {rows, depth}, -127, 127);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t k = 0; k < depth; k += 16) x.SetFloat(row * depth + k, row % 2 == 0 ? 127 : -127);
  }
  return x;
}

std::string Constant(const Array& array) {
  return absl::Substitute("pl.constant <$0 \"$1\"> : $0[$2]",
                          ir::stringifyDType(array.dtype()).str(), llvm::toHex(array.bytes()),
                          absl::StrJoin(array.dims(), ", "));
}

std::string IntegerLinear(const Array& weights, bool small_lhs = false) {
  return absl::Substitute(R"(pl.model(%x "x": u8[m, $0]) -> ["y"] {
    %w = $2
    %y = pl.matmul %x, %w $3 : (u8[m, $0], i8[$0, $1]) -> i32[m, $1]
    pl.yield %y : i32[m, $1]
  })",
                          weights.dims()[0], weights.dims()[1], Constant(weights),
                          small_lhs ? "{small_lhs}" : "");
}

TEST_P(ProductTest, IntegerWeights) {
  // The first is read in place by every instruction, and the second has two blocks of K.
  for (auto [depth, columns, size] : {std::tuple(64, 80, 64), {1031, 37, 127}}) {
    CompiledModel model(IntegerLinear(Integers(DType::kI8, {depth, columns}, -size, size)),
                        Options());
    for (int64_t m : kRowCounts) model.ExpectAgrees({Integers(DType::kU8, {m, depth}, 0, 255)});
  }
}

TEST_P(ProductTest, IntegerSumsNeverSaturate) {
  for (int64_t least : {-128, 126}) {
    CompiledModel model(IntegerLinear(Integers(DType::kI8, {128, 16}, least, least + 1)),
                        Options());
    for (int64_t m : {1, 25}) model.ExpectAgrees({Integers(DType::kU8, {m, 128}, 255, 255)});
  }
}

// Column n has its weights in rows n, n + 4 and so on, which share a 16-bit sum. They add up to
// just what a run allows, but for the few that are one greater, or as great as can be.
TEST_P(ProductTest, RunsOfWeightsEndBeforeTheyOverflow) {
  constexpr int64_t kDepth = 1100;
  constexpr int64_t kColumns = 70;
  for (int64_t size : {16, -32, 64}) {
    Array weights(DType::kI8, {kDepth, kColumns});
    for (int64_t n = 0; n < kColumns; ++n) {
      for (int64_t k = n % 4; k < kDepth; k += 4) weights.SetInteger(k * kColumns + n, size);
    }
    for (int64_t k = 0, n = 0; k < kDepth; k += 93, n = (n + 21) % kColumns) {
      const int64_t row = k / 4 * 4 + n % 4;
      weights.SetInteger(row * kColumns + n, k % 2 == 0 ? size + (size < 0 ? -1 : 1)
                                             : size < 0 ? -128
                                                        : 127);
      if (k % 2 == 1) weights.SetInteger((row ^ 1) * kColumns + n, size);
    }
    CompiledModel model(IntegerLinear(weights), Options());
    for (int64_t m : {1, 3, 25}) model.ExpectAgrees({Integers(DType::kU8, {m, kDepth}, 255, 255)});
  }
}

TEST_P(ProductTest, RunsOfActivationsEndBeforeTheyOverflow) {
  for (int64_t depth : {100, 1031}) {
    CompiledModel model(IntegerLinear(Integers(DType::kI8, {depth, 40}, -128, -127), true),
                        Options());
    // Runs of 8, 4, 2 and 1 groups fit up to 15, 31, 63 and 127.
    for (int64_t size : {15, 17, 31, 33, 63, 65, 127, 129}) {
      Array x = Integers(DType::kU8, {13, depth}, size, size);
      for (int64_t i = size; i < x.size(); i += 331) x.SetInteger(i, 255);
      model.ExpectAgrees({x});
    }
    for (int64_t m : kRowCounts) model.ExpectAgrees({Integers(DType::kU8, {m, depth}, 0, 33)});
  }
}

TEST_P(ProductTest, IntegerInputs) {
  CompiledModel model(R"(!y = i32[b, m, n]
  pl.model(%x "x": u8[b, m, k], %w "w": i8[b, k, n], %t "t": i8[b, n, k]) -> ["y", "z"] {
    %y = pl.matmul %x, %w : (u8[b, m, k], i8[b, k, n]) -> !y
    %turned = pl.transpose [0, 2, 1] %t : (i8[b, n, k]) -> i8[b, k, n]
    %z = pl.matmul %x, %turned : (u8[b, m, k], i8[b, k, n]) -> !y
    pl.yield %y, %z : !y, !y
  })",
                      Options());
  for (auto [m, k, n] : {std::tuple(1, 1, 1), {3, 0, 5}, {19, 67, 83}, {35, 1027, 17}}) {
    model.ExpectAgrees({Integers(DType::kU8, {2, m, k}, 0, 255),
                        Integers(DType::kI8, {2, k, n}, -128, 127),
                        Integers(DType::kI8, {2, n, k}, -128, 127)});
  }
}

// Windows of three positions, as a convolution reads them.
TEST_P(ProductTest, IntegerWindows) {
  for (auto [channels, hint] : {std::pair(3, ""), {21, ""}, {64, ""}, {20, "{small_lhs}"}}) {
    const Array weights = Integers(DType::kI8, {3 * channels, 32}, -128, 127);
    CompiledModel model(absl::Substitute(R"(pl.model(%x "x": u8[b, 25, $0]) -> ["y"] {
    %windows = pl.window 1 stride 1 dilation 2 %x : (u8[b, 25, $0]) -> u8[b, 21, 3, $0]
    %rows = pl.reshape %windows : (u8[b, 21, 3, $0]) -> u8["21*b", $1]
    %w = $2
    %y = pl.matmul %rows, %w $3 : (u8["21*b", $1], i8[$1, 32]) -> i32["21*b", 32]
    pl.yield %y : i32["21*b", 32]
  })",
                                         channels, 3 * channels, Constant(weights), hint),
                        Options());
    for (auto [b, most] : {std::pair(1, 255), {11, 70}}) {
      model.ExpectAgrees({Integers(DType::kU8, {b, 25, channels}, 0, most)});
    }
  }
}

TEST_P(ProductTest, HalfWeights) {
  for (auto [dtype, precision, depth] : {std::tuple(DType::kF16, "full", 67),
                                         {DType::kBF16, "full", 67},
                                         {DType::kBF16, "bf16", 531}}) {
    const Array weights = Integers(dtype, {depth, 83}, -100, 100);
    CompiledModel model(
        absl::Substitute(R"(pl.model(%x "x": f32[m, $0]) -> ["y"] {
    %w = $1
    %wide = pl.map cast %w : ($2[$0, 83]) -> f32[$0, 83]
    %y = pl.matmul in $3 %x, %wide : (f32[m, $0], f32[$0, 83]) -> f32[m, 83]
    pl.yield %y : f32[m, 83]
  })",
                         depth, Constant(weights), ir::stringifyDType(dtype).str(), precision),
        Options());
    for (int64_t m : kRowCounts) model.ExpectAgrees({Activations(m, depth)});
  }
}

struct Blocked {
  int64_t bits, block, depth;
  bool has_zero_points;
};

// The weights lie as MatMulNBits has them.
std::string BlockedLinear(const Blocked& form, const std::string& precision) {
  constexpr int64_t kColumns = 75;
  const int64_t blocks = (form.depth + form.block - 1) / form.block;
  const int64_t half = int64_t{1} << (form.bits - 1);
  const DType dtype = form.bits == 4 ? DType::kU4 : DType::kU8;
  Array scales = Integers(DType::kF32, {kColumns, blocks, 1}, -2, -1);
  for (int64_t i = 0; i < scales.size(); ++i) scales.SetFloat(i, std::exp2(scales.FloatAt(i)));
  const Array zeros = Integers(dtype, {kColumns, blocks, 1}, form.has_zero_points ? 0 : half,
                               form.has_zero_points ? 2 * half - 1 : half);
  const Array bytes = Integers(DType::kU8, {kColumns, blocks, form.block * form.bits / 8}, 0, 255);
  return absl::StrReplaceAll(
      R"(pl.model(%x "x": f32[m, DEPTH]) -> ["y"] {
    %bytes = BYTES
    %q = UNPACK %bytes : (u8[75, BLOCKS, BLOB]) -> TYPE[75, BLOCKS, SIZE]
    %s = SCALES
    %z = ZEROS
    %ss = pl.broadcast %s : (f32[75, BLOCKS, 1]) -> f32[75, BLOCKS, SIZE]
    %zs = pl.broadcast %z : (TYPE[75, BLOCKS, 1]) -> TYPE[75, BLOCKS, SIZE]
    %wide = pl.map dequantize %q, %zs, %ss
        : (TYPE[75, BLOCKS, SIZE], TYPE[75, BLOCKS, SIZE], f32[75, BLOCKS, SIZE])
        -> f32[75, BLOCKS, SIZE]
    %flat = pl.reshape %wide : (f32[75, BLOCKS, SIZE]) -> f32[75, WHOLE]
    %cut = pl.slice from <0, 0> by <1, 1> %flat : (f32[75, WHOLE]) -> f32[75, DEPTH]
    %w = pl.transpose [1, 0] %cut : (f32[75, DEPTH]) -> f32[DEPTH, 75]
    %y = pl.matmul in PRECISION %x, %w : (f32[m, DEPTH], f32[DEPTH, 75]) -> f32[m, 75]
    pl.yield %y : f32[m, 75]
  })",
      {{"BYTES", Constant(bytes)},
       {"SCALES", Constant(scales)},
       {"ZEROS", Constant(zeros)},
       {"UNPACK", form.bits == 4 ? "pl.nibbles" : "pl.reshape"},
       {"TYPE", ir::stringifyDType(dtype).str()},
       {"DEPTH", absl::StrCat(form.depth)},
       {"BLOCKS", absl::StrCat(blocks)},
       {"BLOB", absl::StrCat(bytes.dims().back())},
       {"SIZE", absl::StrCat(form.block)},
       {"WHOLE", absl::StrCat(blocks * form.block)},
       {"PRECISION", precision}});
}

bool HasPackedWeightsOf(const proto::Program& program, int64_t bits) {
  return std::ranges::any_of(program.weights(), [&](const proto::Weight& weight) {
    return weight.layout() == proto::Weight::PANELS_16 &&
           weight.dtype() == (bits == 4 ? proto::UINT4 : proto::UINT8);
  });
}

TEST_P(ProductTest, BlocksOfWeights) {
  constexpr Blocked kForms[] = {{4, 32, 1147, false}, {4, 16, 128, true},    {4, 128, 250, true},
                                {8, 128, 300, true},  {8, 1024, 700, false}, {4, 48, 288, true}};
  for (const Blocked& form : kForms) {
    for (const char* precision : {"full", "int8"}) {
      SCOPED_TRACE(absl::StrCat(form.bits, " bits in blocks of ", form.block, " in ", precision));
      CompiledModel model(BlockedLinear(form, precision), Options());
      ASSERT_TRUE(HasPackedWeightsOf(model.program(), form.bits));
      for (int64_t m : {0, 1, 5, 37}) model.ExpectAgrees({Activations(m, form.depth)});
    }
  }
}

// A line of a window has 24 elements, so the second starts within a block of the weights.
TEST_P(ProductTest, WindowsByBlocksOfWeights) {
  const std::string linear = BlockedLinear({8, 16, 72, true}, "full");
  CompiledModel model(
      absl::StrReplaceAll(linear, {{R"(f32[m, 72]) -> ["y"] {)", R"(f32[b, 25, 24]) -> ["y"] {
    %windows = pl.window 1 stride 1 dilation 2 %x : (f32[b, 25, 24]) -> f32[b, 21, 3, 24]
    %rows = pl.reshape %windows : (f32[b, 21, 3, 24]) -> f32["21*b", 72])"},
                                   {"%x, %w", "%rows, %w"},
                                   {"[m,", R"(["21*b",)"}}),
      Options());
  for (int64_t b : {1, 3}) model.ExpectAgrees({Integers(DType::kF32, {b, 25, 24}, -9, 9)});
}

TEST_P(ProductTest, RoundedRowsDoNotDependOnTheirNeighbours) {
  constexpr int64_t kDepth = 256;
  CompiledModel model(BlockedLinear({4, 32, kDepth, true}, "int8"), Options());
  Array batch = RandomArray(DType::kF32, {41, kDepth}, 1);
  batch.SetFloat(kDepth, NAN);
  batch.SetFloat(2 * kDepth + 40, INFINITY);
  const Array row(DType::kF32, {1, kDepth}, batch.bytes().take_front(4 * kDepth).str());
  const Array alone = model.Run({row}).value()[0];
  const Array together = model.Run({batch}, {}, {.threads = 2}).value()[0];
  EXPECT_TRUE(together.bytes().starts_with(alone.bytes()));
  for (int64_t i = 0; i < alone.size(); ++i) {
    EXPECT_TRUE(std::isnan(together.FloatAt(alone.size() + i)));
    EXPECT_FALSE(std::isfinite(together.FloatAt(2 * alone.size() + i)));
  }
}

TEST_P(ProductTest, AttentionInBF16) {
  CompileOptions options = Options();
  options.precision = Precision::kBF16;
  CompiledModel model(models::Attention(/*zeroes_nan=*/false), options);
  EXPECT_THAT(model.KernelKinds(), ::testing::ElementsAre("attention"));
  for (auto [s, t] : {std::pair(1, 5), {7, 1}, {17, 33}, {101, 131}}) {
    model.ExpectAgreesAt({{"h", 2}, {"s", s}, {"t", t}}, {.absolute = 0x1p-7});
  }
}

std::vector<TestedTarget> CpuLevels() {
  std::vector<TestedTarget> levels;
  for (const codegen::cpu::Level& target : codegen::cpu::Levels()) {
    levels.push_back({target.level, target.lanes});
  }
  return levels;
}

INSTANTIATE_TEST_SUITE_P(Level, ProductTest, ::testing::ValuesIn(CpuLevels()),
                         [](const auto& info) {
                           return absl::StrReplaceAll(info.param.name, {{"-", "_"}, {"+", "_"}});
                         });

}  // namespace
}  // namespace pliant
