// One node at a time, against values from ONNX's reference evaluator or from its specification.
#include <fstream>
#include <initializer_list>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/onnx/op_table.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/onnx/outcome.h"

namespace pliant::onnx {
namespace {

struct Example {
  int opset;
  const char* op;
  // `=` marks one that must be a constant, and `!` one whose dims must be static.
  llvm::StringRef inputs;
  llvm::StringRef outputs;
};

enum class Form { kConstants, kStaticInputs, kDynamicInputs };

std::string RunAs(const Example& example, Form form) {
  std::string declared, arguments, values, results;
  llvm::StringRef rest = example.inputs;
  for (int i = 0; !(rest = rest.ltrim()).empty(); ++i) {
    if (rest.consume_front("_")) {
      arguments += "_ ";
      continue;
    }
    const bool constant = rest.consume_front("=") || form == Form::kConstants;
    const bool fixed = rest.consume_front("!") || form == Form::kStaticInputs;
    const std::string tensor = rest.split('}').first.str() + "} ";
    rest = rest.split('}').second;
    arguments += constant ? tensor : absl::StrCat("x", i, " ");
    if (constant) continue;
    values += tensor;
    std::string type = tensor.substr(0, tensor.find('{'));
    const auto is_size = [&](char c) { return !fixed && c >= '0' && c <= '9'; };
    std::replace_if(type.begin() + type.find('['), type.end(), is_size, '?');
    absl::StrAppend(&declared, "x", i, ": ", type, " ");
  }
  for (size_t i = 0; i < example.outputs.count('{'); ++i) absl::StrAppend(&results, "y", i, " ");
  const std::string text = absl::StrCat("(", declared, ") {", results, "= ", example.op, "(",
                                        arguments, ")} (", results, ")");
  return Outcome(text.c_str(), example.opset).Run(values.c_str());
}

void ExpectResults(std::initializer_list<Example> examples) {
  for (const Example& example : examples) {
    for (Form form : {Form::kConstants, Form::kStaticInputs, Form::kDynamicInputs}) {
      EXPECT_EQ(RunAs(example, form), example.outputs.str())
          << example.op << " of " << example.inputs.str() << " in form " << static_cast<int>(form);
    }
  }
}

TEST(OpsTest, Elementwise) {
  ExpectResults({
      {18, "Sub", "f32[2,3]{1 -2 3 4 5 -6} f32[2,1]{1 2}", "f32[2,3]{0 -3 2 2 3 -8}"},
      {18, "Div", "i32[2]{-7 7} i32[2]{2 -2}", "i32[2]{-3 -3}"},
      {18, "Mod", "i32[2]{-7 7} i32[2]{3 -3}", "i32[2]{2 -2}"},
      {18, "Mod<fmod=1>", "f32[2]{-7 7} f32[2]{3 -3}", "f32[2]{-1 1}"},
      {28, "Mod", "f32[3]{-7 7 6} f32[3]{3 -3 -3}", "f32[3]{2 -2 -0}"},
      {18, "Pow", "f32[5]{-2 -0.5 0 0.5 3} =f32[]{3}", "f32[5]{-8 -0.125 0 0.125 27}"},
      {18, "Pow", "f32[3]{-inf -0 4} =f32[1,1]{0.5}", "f32[1,3]{inf 0 2}"},
      {18, "Pow", "f32[2]{2 9} i64[2]{-1 2}", "f32[2]{0.5 81}"},
      {18, "Pow", "i64[4]{3 -1 2 0} i64[4]{39 -3 -1 64}", "i64[4]{4052555153018976267 -1 0 0}"},
      {28, "BitShift<direction='RIGHT'>", "i8[3]{-8 -8 8} i8[3]{1 9 -1}", "i8[3]{-4 -1 0}"},
      {18, "Mean", "f32[5]{-2 -0.5 0 0.5 3} f32[]{1} f32[1]{3}",
       "f32[5]{0.6667 1.167 1.333 1.5 2.333}"},
      {18, "Sign", "f32[4]{-2 0 3 nan}", "f32[4]{-1 0 1 nan}"},
      {18, "GreaterOrEqual", "f32[3]{1 2 nan} f32[]{2}", "bool[3]{0 1 0}"},
      {18, "IsInf<detect_negative=0>", "f32[3]{inf -inf nan}", "bool[3]{1 0 0}"},
      {18, "IsNaN", "f32[2]{inf nan}", "bool[2]{0 1}"},
      {18, "Clip", "f32[5]{-2 -0.5 0 0.5 3} _ f32[]{1}", "f32[5]{-2 -0.5 0 0.5 1}"},
      {7, "Clip<min=-1.0>", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-1 -0.5 0 0.5 3}"},
      {18, "CastLike", "f32[2]{-1.5 2.5} i32[0]{}", "i32[2]{-1 2}"},
      {18, "Dropout", "f32[2]{1 2}", "f32[2]{1 2} bool[2]{1 1}"},
  });
}

TEST(OpsTest, Activations) {
  ExpectResults({
      {24, "Relu", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{0 0 0 0.5 3}"},
      {24, "Sigmoid", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{0.1192 0.3775 0.5 0.6225 0.9526}"},
      {24, "Gelu", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-0.0455 -0.1543 0 0.3457 2.996}"},
      {24, "Gelu<approximate='tanh'>", "f32[5]{-2 -0.5 0 0.5 3}",
       "f32[5]{-0.0454 -0.1543 0 0.3457 2.996}"},
      {24, "Elu<alpha=2.0>", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-1.729 -0.7869 0 0.5 3}"},
      {24, "Celu<alpha=2.0>", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-1.264 -0.4424 0 0.5 3}"},
      {24, "Selu", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-1.52 -0.6918 0 0.5254 3.152}"},
      {24, "LeakyRelu", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-0.02 -0.005 0 0.5 3}"},
      {24, "HardSigmoid", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{0.1 0.4 0.5 0.6 1}"},
      {24, "Mish", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-0.2525 -0.2207 0 0.3752 2.987}"},
      {24, "Softsign", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-0.6667 -0.3333 0 0.3333 0.75}"},
      {24, "Shrink<bias=1.0>", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{-1 0 0 0 2}"},
      {24, "Swish<alpha=2.0>", "f32[5]{-2 -0.5 0 0.5 3}",
       "f32[5]{-0.03597 -0.1345 0 0.3655 2.993}"},
      {24, "ThresholdedRelu", "f32[5]{-2 -0.5 0 0.5 3}", "f32[5]{0 0 0 0 3}"},
      {18, "HardSwish", "f32[3]{-4 1 4}", "f32[3]{-0 0.6667 4}"},
      {18, "Softplus", "f32[3]{-20 0 200}", "f32[3]{2.061e-09 0.6931 200}"},
      {18, "PRelu", "f32[2,3]{1 -2 3 4 5 -6} f32[3]{1 2 3}", "f32[2,3]{1 -4 3 4 5 -18}"},
      {28, "SwiGLU", "f32[2]{1 2} f32[2]{3 4}", "f32[2]{2.193 7.046}"},
  });
}

TEST(OpsTest, Reductions) {
  ExpectResults({
      {11, "ReduceSum<axes=[-1] keepdims=0>", "f32[2,3]{1 -2 3 4 5 -6}", "f32[2]{2 3}"},
      {18, "ReduceMean", "f32[2,3]{1 -2 3 4 5 -6} =i64[1]{0}", "f32[1,3]{2.5 1.5 -1.5}"},
      {18, "ReduceSum", "f16[3]{2048 1 1}", "f16[1]{2050}"},
      {18, "ReduceL1", "f32[2,3]{1 -2 3 4 5 -6}", "f32[1,1]{21}"},
      {18, "ReduceL2", "f32[2,3]{1 -2 3 4 5 -6}", "f32[1,1]{9.539}"},
      {18, "ReduceProd", "f32[2,3]{1 -2 3 4 5 -6}", "f32[1,1]{720}"},
      {18, "ReduceSumSquare<noop_with_empty_axes=1>", "f32[2,3]{1 -2 3 4 5 -6}",
       "f32[2,3]{1 4 9 16 25 36}"},
      {18, "ReduceLogSumExp", "f32[2,2]{1000 1000 -inf -inf} =i64[1]{1}", "f32[2,1]{1001 -inf}"},
      {20, "ReduceMax", "bool[0]{}", "bool[1]{0}"},
      {20, "ReduceMin", "bool[0]{}", "bool[1]{1}"},
      {18, "ArgMax<select_last_index=1>", "f32[3]{5 1 5}", "i64[1]{2}"},
      {18, "ArgMin<keepdims=0>", "f32[3]{1 nan 0}", "i64[]{1}"},
      {18, "Hardmax", "f32[2,3]{1 -2 3 4 5 -6}", "f32[2,3]{0 0 1 0 1 0}"},
      {18, "CumSum<exclusive=1 reverse=1>", "f32[2,3]{1 -2 3 4 5 -6} =i64[]{1}",
       "f32[2,3]{1 3 0 -1 -6 0}"},
      {26, "CumProd<exclusive=1>", "f32[2,3]{1 -2 3 4 5 -6} =i64[]{1}", "f32[2,3]{1 1 -2 1 4 20}"},
  });
}

TEST(OpsTest, Norms) {
  ExpectResults({
      {13, "Softmax<axis=0>", "f32[2,3]{1 -2 3 4 5 -6}",
       "f32[2,3]{0.04743 0.0009111 0.9999 0.9526 0.9991 0.0001234}"},
      {11, "Softmax<axis=0>", "f32[2,2]{1 2 3 4}", "f32[2,2]{0.03206 0.08714 0.2369 0.6439}"},
      {18, "LogSoftmax", "f32[2]{1000 0}", "f32[2]{0 -1000}"},
      {18, "LayerNormalization", "f32[2,3]{1 -2 3 4 5 -6} f32[3]{1 2 3} f32[1]{1}",
       "f32[2,3]{1.162 -1.596 4.407 1.604 2.611 -3.228} f32[2,1]{0.6667 1} f32[2,1]{0.4867 "
       "0.2013}"},
      {23, "RMSNormalization", "f32[2,3]{1 -2 3 4 5 -6} f32[3]{1 2 3}",
       "f32[2,3]{0.4629 -1.852 4.166 0.7895 1.974 -3.553}"},
      {18, "LpNormalization", "f32[2,2]{3 4 0 0}", "f32[2,2]{0.6 0.8 0 0}"},
  });
}

TEST(OpsTest, MatrixProducts) {
  ExpectResults({
      {18, "MatMul", "f32[2,1,2]{1 2 3 4} f32[2,2]{1 2 3 4}", "f32[2,1,2]{7 10 15 22}"},
      {18, "MatMul", "i64[2]{1 2} i64[2,2,1]{1 2 3 4}", "i64[2,1]{5 11}"},
      {18, "MatMul", "f16[1,1,2]{1 2} f16[2,2,1]{1 2 3 4}", "f16[2,1,1]{5 11}"},
      {18, "Gemm<transA=1 alpha=2.0 beta=0.5>", "f32[2,3]{1 -2 3 4 5 -6} f32[2,1]{1 2} f32[1]{4}",
       "f32[3,1]{20 18 -16}"},
      {29, "Gemm<transB=1>", "f32[3]{1 2 3} f32[2,3]{1 -2 3 4 5 -6}", "f32[2]{6 -4}"},
      {18, "Einsum<equation='...i,ji->j...'>", "f32[2,3]{1 -2 3 4 5 -6} f32[1,3]{1 2 3}",
       "f32[1,2]{6 -4}"},
      {18, "Einsum<equation='ii'>", "f32[2,2]{1 2 3 4}", "f32[]{5}"},
      {18, "Einsum<equation='b,a,b'>", "f32[2]{1 2} f32[3]{1 2 3} f32[2]{3 4}", "f32[3]{11 22 33}"},
  });
}

TEST(OpsTest, Attention) {
  ExpectResults({
      {23, "Attention<is_causal=1>",
       "f32[1,2,2,2]{1 0 0 1 1 1 2 0} f32[1,1,2,2]{1 2 0 1} f32[1,1,2,1]{10 20}",
       "f32[1,2,2,1]{10 13.3 10 11.96}"},
      {23, "Attention<softcap=0.5>",
       "f32[1,2,2,2]{1 0 0 1 1 1 2 0} f32[1,1,2,2]{1 2 0 1} f32[1,1,2,1]{10 20} bool[2,2]{0 0 1 1}",
       "f32[1,2,2,1]{0 14.87 0 13.78}"},
      {23, "Attention<is_causal=1>",
       "f32[1,1,1,2]{1 2} f32[1,1,1,2]{1 1} f32[1,1,1,1]{5} _ f32[1,1,2,2]{1 2 0 1} "
       "f32[1,1,2,1]{10 20}",
       "f32[1,1,1,1]{9.988} f32[1,1,3,2]{1 2 0 1 1 1} f32[1,1,3,1]{10 20 5} f32[1,1,1,3]{3.536 "
       "1.414 2.121}"},
      {24, "Attention",
       "f32[1,2,2,2]{1 0 0 1 1 1 2 0} f32[1,1,2,2]{1 2 0 1} f32[1,1,2,1]{10 20} f32[2,1]{1 2}",
       "f32[1,2,2,1]{10 10 10 10}"},
      {24, "Attention<is_causal=1>",
       "f32[1,2,2,2]{1 0 0 1 1 1 2 0} f32[1,1,2,2]{1 2 0 1} f32[1,1,2,1]{10 20} _ _ _ i64[1]{1}",
       "f32[1,2,2,1]{0 10 0 10}"},
      {25, "Attention<left_window_size=0>",
       "f32[1,2,2,2]{1 0 0 1 1 1 2 0} f32[1,1,2,2]{1 2 0 1} f32[1,1,2,1]{10 20}",
       "f32[1,2,2,1]{13.3 20 11.96 20}"},
      {23, "Attention<q_num_heads=2 kv_num_heads=2>",
       "f32[1,2,2]{1 2 3 -1} f32[1,2,2]{1 2 3 -1} f32[1,2,2]{1 2 3 -1}",
       "f32[1,2,2]{2.762 1.993 2.995 -0.8577}"},
      {23, "RotaryEmbedding<interleaved=1>",
       "f32[1,1,1,4]{1 2 3 4} f32[1,1,2]{0 1} f32[1,1,2]{1 0}", "f32[1,1,1,4]{-2 1 3 4}"},
      {23, "RotaryEmbedding<num_heads=1 rotary_embedding_dim=2>",
       "f32[1,1,3]{1 2 3} f32[2,1]{1 0} f32[2,1]{0 1} i64[1,1]{1}", "f32[1,1,3]{-2 1 3}"},
  });
}

TEST(OpsTest, Sources) {
  ExpectResults({
      {18, "Shape<start=-1>", "f32[2,3]{1 -2 3 4 5 -6}", "i64[1]{3}"},
      {18, "Size", "f32[2,3]{1 -2 3 4 5 -6}", "i64[]{6}"},
      {18, "Constant<value_ints=[4,5]>", "", "i64[2]{4 5}"},
      {18, "ConstantOfShape<value=i32[1]{7}>", "=i64[2]{2 1}", "i32[2,1]{7 7}"},
      {18, "Range", "i32[]{5} i32[]{-1} i32[]{-2}", "i32[3]{5 3 1}"},
      {18, "Range", "f32[]{1} f32[]{2} f32[]{0.3}", "f32[4]{1 1.3 1.6 1.9}"},
      {18, "EyeLike<k=1>", "f32[2,3]{1 -2 3 4 5 -6}", "f32[2,3]{0 1 0 0 0 1}"},
  });
}

TEST(OpsTest, Movement) {
  ExpectResults({
      {18, "Reshape", "f32[2,3]{1 -2 3 4 5 -6} =i64[3]{0 -1 1}", "f32[2,3,1]{1 -2 3 4 5 -6}"},
      {18, "Reshape", "f32[2,3]{1 -2 3 4 5 -6} !i64[2]{-1 2}", "f32[3,2]{1 -2 3 4 5 -6}"},
      {18, "Flatten<axis=0>", "f32[2,3]{1 -2 3 4 5 -6}", "f32[1,6]{1 -2 3 4 5 -6}"},
      {11, "Unsqueeze<axes=[-1,0]>", "i64[5]{10 11 12 13 14}", "i64[1,5,1]{10 11 12 13 14}"},
      {18, "Squeeze", "f32[1,2]{1 2} =i64[1]{0}", "f32[2]{1 2}"},
      {18, "Transpose", "f32[2,3]{1 -2 3 4 5 -6}", "f32[3,2]{1 4 -2 5 3 -6}"},
      {18, "Expand", "f32[2,1]{1 2} =i64[3]{1 1 2}", "f32[1,2,2]{1 1 2 2}"},
      {18, "Tile", "f32[1,2]{1 2} i64[2]{2 2}", "f32[2,4]{1 2 1 2 1 2 1 2}"},
      {9, "Slice<starts=[-3] ends=[99]>", "i64[5]{10 11 12 13 14}", "i64[3]{12 13 14}"},
      {18, "Slice",
       "i64[5]{10 11 12 13 14} =i64[1]{-1} =i64[1]{-9223372036854775808} _ =i64[1]{-2}",
       "i64[3]{14 12 10}"},
      {18, "Slice", "i64[5]{10 11 12 13 14} i64[1]{9} i64[1]{1} =i64[1]{0} i64[1]{-1}",
       "i64[3]{14 13 12}"},
      {18, "Split<num_outputs=2>", "i64[5]{10 11 12 13 14}", "i64[3]{10 11 12} i64[2]{13 14}"},
      {18, "Split", "i64[5]{10 11 12 13 14} i64[2]{0 5}", "i64[0]{} i64[5]{10 11 12 13 14}"},
      {18, "Concat<axis=-1>", "f32[2,3]{1 -2 3 4 5 -6} f32[2,0]{} f32[2,1]{7 8}",
       "f32[2,4]{1 -2 3 7 4 5 -6 8}"},
      {18, "Pad", "i64[5]{10 11 12 13 14} i64[2]{2 -1} i64[]{9}", "i64[6]{9 9 10 11 12 13}"},
      {19, "Pad<mode='edge'>", "i64[3]{1 2 3} =i64[2]{2 1}", "i64[6]{1 1 1 2 3 3}"},
      {19, "Pad<mode='reflect'>", "i64[3]{1 2 3} =i64[2]{2 1}", "i64[6]{3 2 1 2 3 2}"},
      {19, "Pad<mode='wrap'>", "i64[3]{1 2 3} =i64[2]{2 1}", "i64[6]{2 3 1 2 3 1}"},
      {18, "Trilu<upper=0>", "f32[2,3]{1 -2 3 4 5 -6} i64[]{1}", "f32[2,3]{1 -2 0 4 5 -6}"},
  });
}

TEST(OpsTest, Indexing) {
  ExpectResults({
      {18, "Gather<axis=1>", "f32[2,3]{1 -2 3 4 5 -6} i32[1,2]{-1 0}", "f32[2,1,2]{3 1 -6 4}"},
      {18, "Gather", "f32[2,3]{1 -2 3 4 5 -6} =i64[]{-1}", "f32[3]{4 5 -6}"},
      {18, "GatherElements<axis=1>", "f32[2,3]{1 -2 3 4 5 -6} i64[2,1]{2 -3}", "f32[2,1]{3 4}"},
      {18, "GatherND<batch_dims=1>", "f32[2,3]{1 -2 3 4 5 -6} !i64[2,1]{1 2}", "f32[2]{-2 -6}"},
      {18, "OneHot", "i64[3]{0 -1 5} i64[]{2} f32[2]{0 9}", "f32[3,2]{9 0 0 9 0 0}"},
      {18, "TopK", "f32[4]{1 5 3 5} i64[1]{3}", "f32[3]{5 5 3} i64[3]{1 3 2}"},
      {18, "NonZero", "f32[2,2]{0 1 2 0}", "i64[2,2]{0 1 1 0}"},
      {18, "Compress<axis=1>", "f32[2,3]{1 -2 3 4 5 -6} bool[2]{0 1}", "f32[2,1]{-2 5}"},
  });
}

TEST(OpsTest, TheManualListsEveryOp) {
  std::stringstream manual;
  manual << std::ifstream("docs/operators.md").rdbuf();
  EXPECT_TRUE(manual.str().find("\n\n" + OperatorTable() + "\n") != std::string::npos)
      << "Put this table in docs/operators.md:\n"
      << OperatorTable();
}

}  // namespace
}  // namespace pliant::onnx
