#include "compiler/reference/interpreter.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/data.h"
#include "tests/compiler/reference/control_flow_cases.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant::reference {
namespace {

using ::testing::HasSubstr;

struct OpCase {
  std::string op;
  std::string operands;
  std::string result;
};

// The first word of an array's text is its type.
std::string TypeIn(const std::string& text) { return text.substr(0, text.find(' ')); }

void ExpectResults(const std::vector<OpCase>& cases) {
  for (const OpCase& test : cases) {
    std::vector<std::string> arguments, names, types;
    for (const Array& operand : ParseArrays(test.operands)) {
      types.push_back(TypeIn(ToText({operand})));
      names.push_back(absl::StrCat("%x", names.size()));
      arguments.push_back(absl::StrCat(names.back(), " \"\": ", types.back()));
    }
    const std::string result = TypeIn(test.result);
    const std::string from = types.empty() ? "" : "(" + absl::StrJoin(types, ",") + ") -> ";
    ParsedModel parsed(absl::StrCat("pl.model(", absl::StrJoin(arguments, ","), ") -> [\"y\"] {",
                                    "%y = pl.", test.op, " ", absl::StrJoin(names, ","), " : ",
                                    from, result, " pl.yield %y : ", result, "}"));
    EXPECT_EQ(Interpret(parsed.model(), test.operands), test.result) << test.op;
  }
}

TEST(InterpreterTest, Casts) {
  ExpectResults({
      {"map cast", "f32[6] -1.9 1.9 300 -300 nan inf", "i8[6] -1 1 127 -128 0 127"},
      {"map cast", "f64[3] -1 1e19 1e30", "u64[3] 0 10000000000000000000 18446744073709551615"},
      {"map cast", "f32[2] 1e30 -1e30", "i64[2] 9223372036854775807 -9223372036854775808"},
      {"map cast", "f32[3] 0.5 -0 nan", "bool[3] 1 0 1"},
      {"map cast", "i32[3] 256 257 -1", "u8[3] 0 1 255"},
      {"map cast", "i32[2] 256 0", "bool[2] 1 0"},
      {"map cast", "u64[1] 18446744073709551615", "f32[1] 1.84467441e+19"},
      // 2^60 + 2^36 + 1, just past a tie that a double would land on.
      {"map cast", "i64[1] 1152921573326323713", "f32[1] 1.15292164e+18"},
      {"map cast", "f32[5] 2049 2051 65519 65520 4e-8",
       "f16[5] 2048 2052 65504 inf 5.96046448e-08"},
      {"map cast", "f32[3] 257 -259 nan", "bf16[3] 256 -260 nan"},
      {"map cast", "f32[5] -9 -1.5 7.9 8 nan", "i4[5] -8 -1 7 7 0"},
      {"map cast", "i8[3] -9 8 17", "i4[3] 7 -8 1"},
      {"map cast", "i4[2] -1 7", "u4[2] 15 7"},
  });
}

TEST(InterpreterTest, Maps) {
  const std::string signs = "i32[4] 7 -7 7 -7; i32[4] 2 2 -2 -2";
  const std::string nans = "f32[3] nan 1 1; f32[3] 1 nan 2";
  ExpectResults({
      {"map div", signs, "i32[4] 3 -3 -3 3"},
      {"map rem", signs, "i32[4] 1 -1 1 -1"},
      {"map mod", signs, "i32[4] 1 1 -1 -1"},
      {"map div", "i64[] -9223372036854775808; i64[] -1", "i64[] -9223372036854775808"},
      {"map div", "u64[] 18446744073709551615; u64[] 2", "u64[] 9223372036854775807"},
      {"map lt", "u64[] 1; u64[] 18446744073709551615", "bool[] 1"},
      {"map add", "i8[] 127; i8[] 1", "i8[] -128"},
      {"map abs", "i8[2] -128 -3", "i8[2] -128 3"},
      {"map not", "u8[] 1", "u8[] 254"},
      {"map not", "bool[2] 1 0", "bool[2] 0 1"},
      {"map shl", "u8[3] 3 3 3; u8[3] 7 8 64", "u8[3] 128 0 0"},
      {"map min", nans, "f32[3] nan nan 1"},
      {"map max", nans, "f32[3] nan nan 2"},
      {"map le", nans, "bool[3] 0 0 1"},
      {"map rem", "f32[] -5.5; f32[] 2", "f32[] -1.5"},
      {"map round", "f32[4] 0.5 1.5 2.5 -0.5", "f32[4] 0 2 2 -0"},
      {"map log", "f32[3] 1 0 -1", "f32[3] 0 -inf nan"},
      {"map select", "bool[2] 1 0; f16[2] 1 2; f16[2] 3 4", "f16[2] 1 4"},
      {"map dequantize", "i8[2] -128 127; i8[2] 127 -128; f32[2] 0.5 2", "f32[2] -127.5 510"},
      {"map dequantize", "u4[2] 0 15; u4[2] 8 8; i32[2] 1 3", "i32[2] -8 21"},
      {"map dequantize", "i32[] 2147483647; i32[] -1; f32[] 1", "f32[] 2.14748365e+09"},
  });
}

TEST(InterpreterTest, IndexOps) {
  const std::string x = "i16[2,3] 1 2 3 4 5 6";
  ExpectResults({
      {"iota 1", "", "i64[2,2,2] 0 0 1 1 0 0 1 1"},
      {"broadcast", "u8[2,1] 1 2", "u8[2,2] 1 1 2 2"},
      {"broadcast", "u8[1] 1", "u8[0]"},
      {"transpose [1, 0]", x, "i16[3,2] 1 4 2 5 3 6"},
      {"transpose [2, 0, 1]", "i64[2,2,2] 0 1 2 3 4 5 6 7", "i64[2,2,2] 0 2 4 6 1 3 5 7"},
      {"slice from <1, 2> by <-1, -2>", x, "i16[2,2] 6 4 3 1"},
      {"slice from <1, 1> by <9223372036854775807, 1>", x, "i16[1,2] 5 6"},
      {"pad low <1, -1>", x + "; i16[] 9", "i16[3,3] 9 9 9 2 3 9 5 6 9"},
      {"pad low <1>", "i16[0]; i16[] 9", "i16[2] 9 9"},
      {"concat 1", x + "; i16[2,0]; i16[2,1] 7 8", "i16[2,4] 1 2 3 7 4 5 6 8"},
      {"nibbles", "u8[2] 33 248", "u4[2,2] 1 2 8 15"},
      {"nibbles", "u8[2,1] 33 248", "i4[3] 1 2 -8"},
      {"gather [1, -1]", x + "; i32[2,2] 0 -1 1 -3", "i16[2,2] 1 6 2 4"},
  });
}

TEST(InterpreterTest, OpsThatCombineElements) {
  ExpectResults({
      {"reduce sum [0, 2]", "i32[2,2,2] 0 1 2 3 4 5 6 7", "i32[1,2,1] 10 18"},
      {"reduce sum [0]", "f32[3] 1e10 1 -1e10", "f32[1] 1"},
      {"reduce max [0]", "f32[0,2]", "f32[1,2] -inf -inf"},
      {"reduce max [0]", "i8[0]", "i8[1] -128"},
      {"reduce min [0]", "u64[0]", "u64[1] 18446744073709551615"},
      {"reduce min [0]", "f32[3] 1 nan 0", "f32[1] nan"},
      {"scan product 0", "u8[3,1] 16 3 16", "u8[3,1] 16 48 0"},
      {"matmul", "f32[2,1,2] 1 2 3 4; f32[2,2,2] 1 0 0 1 1 2 3 4", "f32[2,1,2] 1 2 15 22"},
      {"matmul", "f32[1,0]; f32[0,2]", "f32[1,2] 0 0"},
      {"arg_sort 0", "f32[5] nan 2 inf 2 -1", "i64[5] 4 1 3 2 0"},
      {"arg_sort 0 descending", "f32[5] nan 2 inf 2 -1", "i64[5] 0 2 1 3 4"},
      {"true_positions", "bool[2,2] 0 1 1 0", "i64[2] 1 2"},
  });
}

TEST(InterpreterTest, HalfFloatsAgreeWithTheIr) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<ir::PliantDialect>();
  std::string all_patterns;
  for (int bits = 0; bits < 0x10000; ++bits) {
    all_patterns += {static_cast<char>(bits), static_cast<char>(bits >> 8)};
  }
  for (ir::DType dtype : {ir::DType::kF16, ir::DType::kBF16}) {
    const Array all(dtype, {0x10000}, all_patterns);
    const ir::DataAttr data = all.ToData(&context);
    std::vector<double> values;
    for (int64_t i = 0; i + 1 < all.size(); ++i) {
      const double value = all.FloatAt(i);
      ASSERT_THAT(value, ::testing::NanSensitiveDoubleEq(ir::FloatAt(data, i))) << i;
      const double tie = (value + all.FloatAt(i + 1)) / 2;
      if (!std::isnan(tie)) values.insert(values.end(), {value, tie, std::nextafter(tie, 0)});
    }
    Array rounded(dtype, {static_cast<int64_t>(values.size())});
    for (auto [i, value] : llvm::enumerate(values)) rounded.SetFloat(i, value);
    EXPECT_TRUE(rounded.ToData(&context) == ir::FloatData(&context, dtype, values));
  }
}

TEST(InterpreterTest, TransposesAcrossTiles) {
  ParsedModel parsed(R"(pl.model() -> ["rows"] {
    %columns = pl.iota 1 : i64[67, 35]
    %rows = pl.transpose [1, 0] %columns : (i64[67, 35]) -> i64[35, 67]
    pl.yield %rows : i64[35, 67]
  })");
  const Array rows = reference::Run(parsed.model(), {}).value()[0];
  for (int64_t i = 0; i < 35 * 67; ++i) ASSERT_EQ(rows.IntegerAt(i), i / 67);
}

TEST(InterpreterTest, ControlFlow) {
  for (const ModelCase& test : ControlFlowCases()) {
    ParsedModel parsed(test.model);
    for (const ModelCase::Call& call : test.calls) {
      EXPECT_EQ(Interpret(parsed.model(), call.inputs), call.expected) << test.name;
    }
  }
}

TEST(InterpreterTest, BindsInputsAndRunsFusions) {
  ParsedModel parsed(R"(pl.model(%x "x": f32[n], %y "y": f32[n]) -> ["z"]
      attributes {defaults = [unit, [#pl.data<f32 [10.0, 20.0]>, f32[2]]]} {
    %z = pl.fusion stitch(%x, %y) : (f32[n], f32[n]) -> f32[n] {
    ^body(%a: f32[n], %b: f32[n]):
      %staged = pl.stage %a : (f32[n]) -> f32[n]
      %sum = pl.map add %staged, %b : (f32[n], f32[n]) -> f32[n]
      pl.yield %sum : f32[n]
    }
    pl.yield %z : f32[n]
  })");
  EXPECT_EQ(Interpret(parsed.model(), "f32[1] 1; f32[1] 2"), "f32[1] 3");
  EXPECT_EQ(Interpret(parsed.model(), "f32[2] 1 2"), "f32[2] 11 22");
  EXPECT_EQ(Interpret(parsed.model(), "f32[1] 1"), "input 'y' has 2 for the dim n, not 1");
  EXPECT_EQ(Interpret(parsed.model(), "i32[1] 1"), "input 'x' has the wrong element type");
  EXPECT_EQ(Interpret(parsed.model(), ""), "input 'x' is missing");
}

TEST(InterpreterTest, RefusesDimsThatNoCheckKeptRight) {
  ParsedModel parsed(R"(pl.model(%x "x": u8[n, m]) -> ["y"] {
    %s = pl.slice from <0, 1> by <1, 1> %x : (u8[n, m]) -> u8[n, 1] loc("slice")
    %y = pl.broadcast %s : (u8[n, 1]) -> u8[3, 1] loc("broadcast")
    pl.yield %y : u8[3, 1]
  })");
  EXPECT_THAT(Interpret(parsed.model(), "u8[1,1] 0"), HasSubstr("slice has dims that do not fit"));
  EXPECT_THAT(Interpret(parsed.model(), "u8[2,2] 0 0 0 0"), HasSubstr("broadcast has dims"));
}

}  // namespace
}  // namespace pliant::reference
