// One node at a time, against values from ONNX's reference evaluator or from its specification.
#include <fstream>
#include <initializer_list>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/onnx/graph/op_table.h"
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

// The results in the next four tests are ONNX Runtime's.
TEST(OpsTest, Convolutions) {
  ExpectResults({
      {19, "Conv<pads=[1,0] dilations=[2]>",
       "f32[1,2,4]{0 1 3 5 -4 -3 4 5} f32[2,2,2]{-2 -1 4 0 -2 4 -2 0} f32[2]{2 1}",
       "f32[1,2,3]{1 -17 -17 5 21 25}"},
      {19, "Conv<auto_pad='SAME_LOWER' strides=[2,2]>",
       "f32[1,1,3,4]{-4 -4 4 3 4 1 4 -1 0 3 -3 -1} f32[1,1,2,3]{-3 0 5 -3 -1 0}",
       "f32[1,1,2,2]{4 8 5 -14}"},
      {19, "Conv<group=2>",
       "f32[1,4,3]{5 -2 1 -2 -4 3 -4 -2 0 0 -3 5} f32[2,2,2]{3 5 -4 3 -2 1 5 -2}",
       "f32[1,2,2]{1 24 12 -21}"},
      {19, "Conv<group=2>", "f32[1,2,3]{3 -3 -1 5 0 1} f32[4,1,2]{-2 -3 0 2 0 3 -1 2}",
       "f32[1,4,2]{3 9 -6 -2 0 3 -5 2}"},
      {19, "Conv", "f32[1,1,2,2,3]{3 5 0 -4 3 1 4 0 -1 -4 0 2} f32[1,1,2,1,2]{3 4 -2 1}",
       "f32[1,1,1,2,2]{21 14 8 15}"},
      {19, "ConvInteger<pads=[1,0]>",
       "u8[1,1,3]{255 3 10} i8[2,1,2]{-128 2 5 6} u8[]{3} i8[2]{127 5}",
       "i32[1,2,3]{-31500 -64260 -875 252 0 7}"},
      {19, "ConvInteger<group=2>", "u8[1,2,2]{1 2 3 4} u8[2,1,2]{5 6 7 8} u8[]{1}",
       "i32[1,2,1]{6 38}"},
      {18, "com.microsoft.FusedConv<activation='Relu'>",
       "f32[1,1,3]{1 -2 3} f32[1,1,1]{2} f32[1]{1} f32[1,1,3]{1 1 -9}", "f32[1,1,3]{4 0 0}"},
      {19, "ConvTranspose<strides=[2] pads=[1,1]>",
       "f32[1,2,2]{4 -2 -1 4} f32[2,2,4]{1 1 2 1 5 3 -4 -3 1 4 -4 2 3 3 4 -3} f32[2]{1 4}",
       "f32[1,2,4]{1 15 17 -19 13 -14 1 28}"},
      {19, "ConvTranspose<strides=[2,2] pads=[1,0,0,1] output_padding=[0,1]>",
       "f32[1,1,2,2]{-1 -3 0 -4} f32[1,1,2,3]{-2 4 2 4 4 4}",
       "f32[1,1,3,5]{-4 -4 -16 -12 -12 0 0 8 -16 -8 0 0 -16 -16 -16}"},
      {19, "ConvTranspose<group=2 dilations=[2]>",
       "f32[1,2,3]{-1 0 2 -2 5 -4} f32[2,1,2]{4 2 -2 3}", "f32[1,2,5]{-4 0 6 0 4 4 -10 2 15 -12}"},
      {19, "ConvTranspose<strides=[2] auto_pad='SAME_UPPER'>",
       "f32[1,1,3]{0 4 5} f32[1,1,3]{-2 0 -2}", "f32[1,1,6]{0 0 -8 0 -18 0}"},
  });
}

TEST(OpsTest, Pools) {
  ExpectResults({
      {19, "MaxPool<kernel_shape=[2,2] storage_order=1>",
       "f32[1,2,2,3]{2 2 4 4 5 5 4 -3 -4 0 -1 4}", "f32[1,2,1,2]{5 5 4 4} i64[1,2,1,2]{3 3 6 11}"},
      {19, "MaxPool<kernel_shape=[2] strides=[2] ceil_mode=1>", "f32[2,1,5]{3 0 1 1 4 -4 0 2 0 5}",
       "f32[2,1,3]{3 1 4 0 2 5} i64[2,1,3]{0 2 4 6 7 9}"},
      {19, "MaxPool<kernel_shape=[2] pads=[1,1]>", "i8[1,1,3]{-5 -7 -3}", "i8[1,1,4]{-5 -5 -3 -3}"},
      {19, "AveragePool<kernel_shape=[2] pads=[1,1] dilations=[2]>", "f32[1,1,5]{5 4 0 4 -4}",
       "f32[1,1,5]{4 2.5 4 -2 4}"},
      {19, "AveragePool<kernel_shape=[3] strides=[2] pads=[1,1] ceil_mode=1 count_include_pad=1>",
       "f32[1,1,6]{2 -2 -2 2 3 4}", "f32[1,1,4]{0 -0.6667 3 2}"},
      {19, "LpPool<kernel_shape=[2] p=3>", "f32[1,1,4]{-2 4 4 -1}", "f32[1,1,3]{4.16 5.04 4.021}"},
      {19, "GlobalAveragePool", "f32[1,2,2,2]{-4 3 4 0 -3 -3 -1 3}", "f32[1,2,1,1]{0.75 -1}"},
      {19, "GlobalMaxPool", "f32[1,2,3]{-1 -4 2 3 -3 1}", "f32[1,2,1]{2 3}"},
      {19, "GlobalLpPool", "f32[1,2,3]{-1 1 -4 2 -2 1}", "f32[1,2,1]{4.243 3}"},
  });
}

TEST(OpsTest, NormsOfChannels) {
  ExpectResults({
      {19, "BatchNormalization",
       "f32[2,2,2]{0 2 -3 -1 2 3 -1 -4} f32[2]{2 3} f32[2]{1 -1} f32[2]{0.5 1.5} f32[2]{3 7}",
       "f32[2,2,2]{0.4227 2.732 -6.103 -3.835 2.732 3.887 -3.835 -7.236}"},
      {19, "BatchNormalization<training_mode=1>",
       "f32[2,2,2]{3 1 2 -3 0 4 4 -1} f32[2]{2 3} f32[2]{1 -1} f32[2]{0.5 1.5} f32[2]{3 7}",
       "f32[2,2,2]{2.265 -0.2649 0.6713 -4.9 -1.53 3.53 2.9 -2.671} f32[2]{0.65 1.4} f32[2]{2.95 "
       "7.025}"},
      {19, "InstanceNormalization", "f32[1,2,3]{2 -4 4 -2 -1 5} f32[2]{2 3} f32[2]{1 -1}",
       "f32[1,2,3]{1.784 -1.746 2.961 -3.588 -2.617 3.205}"},
      {21, "GroupNormalization<num_groups=2>",
       "f32[1,4,2]{1 4 -3 3 5 -4 -2 -3} f32[4]{2 3 4 5} f32[4]{1 -1 2 3}",
       "f32[1,4,2]{0.8135 3.052 -5.756 0.9583 8.788 -1.394 1.586 0.1716}"},
  });
}

TEST(OpsTest, Resizing) {
  ExpectResults({
      {19, "Resize", "f32[1,10]{-2 -1 -4 4 -2 5 3 -3 2 3} _ f32[2]{1 0.7}",
       "f32[1,7]{-2 -4 4 -2 3 -3 3}"},
      {19, "Resize<mode='linear' coordinate_transformation_mode='align_corners'>",
       "f32[2,2]{-3 -3 -1 -4} _ _ i64[2]{3 3}", "f32[3,3]{-3 -3 -3 -2 -2.75 -3.5 -1 -2.5 -4}"},
      {19, "Resize<mode='cubic' exclude_outside=1>", "f32[1,4]{1 2 4 8} _ f32[2]{1 1.5}",
       "f32[1,6]{0.8986 1.286 2.304 3.383 6.343 8.405}"},
      {19, "Resize<mode='linear' antialias=1>", "f32[1,7]{1 2 4 8 3 5 9} _ _ i64[2]{1 3}",
       "f32[1,3]{1.938 5.353 6.375}"},
      {19, "Resize<keep_aspect_ratio_policy='not_larger'>",
       "f32[2,4]{0 0 2 1 0 -2 1 0} _ _ i64[2]{3 2}", "f32[1,2]{0 2}"},
      {19,
       "Resize<mode='linear' coordinate_transformation_mode='tf_crop_and_resize' "
       "extrapolation_value=9.0>",
       "f32[1,4]{1 2 4 8} f32[4]{0 0.5 1 1.25} _ i64[2]{1 3}", "f32[1,3]{3 6.5 9}"},
      // Output 9 lies at exactly 6.5.
      {19, "Resize", "f32[14]{0 1 2 3 4 5 6 7 8 9 10 11 12 13} _ _ i64[1]{19}",
       "f32[19]{0 1 1 2 3 4 4 5 6 6 7 8 9 9 10 11 12 12 13}"},
      {9, "Upsample", "f32[1,2]{4 2} f32[2]{2 1.5}", "f32[2,3]{4 4 2 4 4 2}"},
      {19, "DepthToSpace<blocksize=2>", "f32[1,8,1,1]{3 1 -1 -2 0 1 -1 -3}",
       "f32[1,2,2,2]{3 -1 0 -1 1 -2 1 -3}"},
      {19, "DepthToSpace<blocksize=2 mode='CRD'>", "f32[1,8,1,1]{-3 -4 -2 0 -2 -3 -1 3}",
       "f32[1,2,2,2]{-3 -4 -2 0 -2 -3 -1 3}"},
      {19, "SpaceToDepth<blocksize=2>", "f32[1,2,2,2]{-1 5 1 -3 5 4 3 -3}",
       "f32[1,8,1,1]{-1 5 5 4 1 3 -3 -3}"},
  });
}

TEST(OpsTest, WindowsAndSizesThatDoNotFit) {
  const Example kRefused[] = {
      {19, "Conv", "f32[1,1,1]{1} f32[1,1,2]{1 2}", "does not fit an axis of 1"},
      {19, "Conv", "f32[1,2,1]{1 2} f32[1,1,1]{1}", "2 channels, but weights for 1"},
      {19, "Conv<strides=[0]>", "f32[1,1,1]{1} f32[1,1,1]{1}", "has 0 in 'strides'"},
      {19, "MaxPool<kernel_shape=[1,1]>", "f32[1,1,1]{1}", "2 values in 'kernel_shape'"},
      {19, "Resize", "f32[0]{} _ _ i64[1]{2}", "cannot resize an empty axis"},
      {19, "Resize<mode='area'>", "f32[1]{1} _ f32[1]{2}", "none of nearest, linear, cubic"},
      {19, "SpaceToDepth<blocksize=2>", "f32[1,1,1,2]{1 2}", "cannot divide 1 into blocks of 2"},
  };
  for (const Example& example : kRefused) {
    for (Form form : {Form::kStaticInputs, Form::kDynamicInputs}) {
      EXPECT_THAT(RunAs({example.opset, example.op, example.inputs, "f32[]{}"}, form),
                  ::testing::HasSubstr(example.outputs.str()));
    }
  }
}

TEST(OpsTest, Scattering) {
  ExpectResults({
      {9, "Scatter<axis=1>", "f32[2,3]{1 2 3 4 5 6} i32[2,1]{-1 0} f32[2,1]{7 8}",
       "f32[2,3]{1 2 7 8 5 6}"},
      {18, "ScatterElements<reduction='add'>", "f16[3]{1 2 3} i64[3]{0 0 2} f16[3]{4 5 6}",
       "f16[3]{10 2 9}"},
      {18, "ScatterElements<reduction='mul'>", "i8[2]{100 2} i64[2]{0 1} i8[2]{2 -3}",
       "i8[2]{-56 -6}"},
      {18, "ScatterElements<reduction='add'>", "bool[2]{1 0} i64[2]{0 1} bool[2]{1 1}",
       "bool[2]{1 1}"},
      {18, "ScatterElements<reduction='min'>", "f32[2]{1 2} i64[3]{1 1 0} f32[3]{-1 0 5}",
       "f32[2]{1 -1}"},
      {18, "ScatterND", "i64[3,2]{1 2 3 4 5 6} i64[2,1]{-1 0} i64[2,2]{7 8 9 10}",
       "i64[3,2]{9 10 3 4 7 8}"},
      {18, "ScatterND<reduction='max'>", "f32[2,2]{1 2 3 4} i64[2]{1 0} f32[]{9}",
       "f32[2,2]{1 2 9 4}"},
      {18, "ScatterND", "f32[2]{1 2} i64[0,1]{} f32[0]{}", "f32[2]{1 2}"},
      {24, "TensorScatter<mode='circular'>",
       "f32[2,3,1]{1 2 3 4 5 6} f32[2,2,1]{7 8 9 10} i64[2]{0 5}", "f32[2,3,1]{7 8 3 10 5 9}"},
  });
  // The flat position, 3, would be inside the data.
  const Outcome outside("(i: i64[2]) { y = ScatterND(f32[2,2]{1 2 3 4}, i, f32[]{9}) } (y)");
  EXPECT_THAT(outside.Run("i64[2]{0 3}"), ::testing::StartsWith("failed: node 'y' (ScatterND)"));
}

TEST(OpsTest, Quantization) {
  ExpectResults({
      {10, "QuantizeLinear", "f32[5]{1 3 -9 999 -inf} f32[]{2} u8[]{3}", "u8[5]{3 5 0 255 0}"},
      {13, "QuantizeLinear<axis=0>", "f32[2,2]{2 4 2 4} f32[2]{1 2} i8[2]{0 -9}",
       "i8[2,2]{2 4 -8 -7}"},
      {21, "QuantizeLinear<block_size=2 output_dtype=5>", "f32[1,3]{2 400 9} f32[1,2]{1 3}",
       "i16[1,3]{2 400 3}"},
      {13, "DequantizeLinear", "u8[2,2]{0 255 3 4} f32[2]{2 0.5} u8[2]{255 0}",
       "f32[2,2]{-510 127.5 -504 2}"},
      {21, "DequantizeLinear<axis=0 block_size=2>", "i8[3]{1 2 3} f16[2]{2 4}", "f16[3]{2 4 12}"},
      {11, "DynamicQuantizeLinear", "f32[3]{-10 1 500}", "u8[3]{0 5 255} f32[]{2} u8[]{5}"},
      {11, "DynamicQuantizeLinear", "f32[2]{0 0}", "u8[2]{0 0} f32[]{1} u8[]{0}"},
      {10, "MatMulInteger", "u8[2,2]{1 2 3 4} i8[2,2]{5 6 7 8} u8[2]{1 4} i8[2]{0 10}",
       "i32[2,2]{7 -2 -5 4}"},
      {10, "QLinearMatMul",
       "u8[1,2]{3 4} f32[]{2} u8[]{1} i8[2,1]{5 7} f32[]{1} i8[]{0} f32[]{4} u8[]{9}",
       "u8[1,1]{25}"},
      {18, "com.microsoft.DynamicQuantizeMatMul",
       "f32[1,2]{-10 500} i8[2,1]{3 2} f32[]{0.5} i8[]{1} f32[1]{7}", "f32[1,1]{247}"},
      {18, "com.microsoft.MatMulIntegerToFloat",
       "u8[1,1]{5} u8[1,2]{3 4} f32[]{2} f32[2]{1 10} u8[]{1}", "f32[1,2]{24 320}"},
      {21, "QuantizeLinear", "f32[3]{-99 5 99} f32[]{2} i4[]{1}", "i4[3]{-8 3 7}"},
      {21, "DequantizeLinear<axis=0 block_size=2>", "u4[3]{0 15 3} f32[2]{2 4} u4[2]{8 1}",
       "f32[3]{-16 14 8}"},
      {21, "Cast<to=22>", "f32[4]{-9 -1.5 7 8}", "i4[4]{7 -1 7 -8}"},
      {10, "QLinearConv<pads=[1,0]>",
       "u8[1,1,2]{3 4} f32[]{2} u8[]{1} i8[1,1,2]{5 7} f32[1]{1} i8[1]{0} f32[]{4} u8[]{9} "
       "i32[1]{2}",
       "u8[1,1,2]{17 25}"},
  });
}

TEST(OpsTest, FusedByOnnxRuntime) {
  ExpectResults({
      {18, "com.microsoft.Gelu", "f32[2]{-1 1}", "f32[2]{-0.1587 0.8413}"},
      {18, "com.microsoft.BiasGelu", "f32[2]{-2 0} f32[2]{1 1}", "f32[2]{-0.1587 0.8413}"},
      {18, "com.microsoft.FastGelu", "f32[2]{-1 1}", "f32[2]{-0.1588 0.8412}"},
      {18, "com.microsoft.QuickGelu", "f32[1]{1}", "f32[1]{0.8458}"},
      {18, "com.microsoft.FusedMatMul<alpha=0.5 transA=1>", "f32[2,1]{1 2} f32[2,1]{3 4}",
       "f32[1,1]{5.5}"},
      {18, "com.microsoft.FusedMatMul<transBatchA=1>", "f32[2,2,1]{1 2 3 4} f32[2,1,1]{1 10}",
       "f32[2,2,1]{1 3 20 40}"},
      {18, "com.microsoft.FusedGemm<alpha=2.0 activation='LeakyRelu' activation_alpha=0.25>",
       "f32[1,1]{1} f32[1,2]{3 -3}", "f32[1,2]{6 -1.5}"},
      {14, "LayerNormalization", "f32[1,2]{1 5} f32[2]{2 3}", "f32[1,2]{-2 3}"},
      {14, "SimplifiedLayerNormalization", "f32[1,2]{1 7} f32[2]{1 2}", "f32[1,2]{0.2 2.8}"},
      {18, "com.microsoft.SkipLayerNormalization",
       "f32[1,2]{1 2} f32[1,2]{0 1} f32[2]{2 3} f32[2]{1 1} f32[2]{0 2}",
       "f32[1,2]{-1 4} f32[1,1]{3} f32[1,1]{0.5} f32[1,2]{1 5}"},
      {18, "com.microsoft.SkipSimplifiedLayerNormalization",
       "f32[1,2]{1 2} f32[1,2]{0 1} f32[2]{1 2} f32[2]{0 4}", "f32[1,2]{0.2 2.8}"},
      {18, "com.microsoft.QEmbedLayerNormalization",
       "i32[1,1]{0} _ u8[1,2]{3 1} u8[1,2]{0 3} _ u8[2]{2 3} u8[2]{4 4} _ f32[]{2} f32[]{1} _ "
       "f32[]{3} f32[]{0.5} u8[]{1} u8[]{0} _ u8[]{1} u8[]{2}",
       "f32[1,1,2]{4 -5} i32[1]{0}"},
      {18, "com.microsoft.EmbedLayerNormalization",
       "i32[1,2]{1 0} _ f32[2,2]{0 1 4 0} f32[3,2]{0 1 0 2 9 9} _ f32[2]{1 2} f32[2]{0 0} "
       "i32[1,2]{1 0}",
       "f32[1,2,2]{1 -2 -1 2} i32[1]{1} f32[1,2,2]{4 1 0 3}"},
  });
}

// Where the queries are 0, each result is the mean of the values that are visible.
TEST(OpsTest, AttentionFusedByOnnxRuntime) {
  constexpr char kSelf[] = "com.microsoft.Attention<num_heads=1>";
  ExpectResults({
      {18, kSelf, "f32[1,2,1]{0 1} f32[1,3]{1 1 1}", "f32[1,2,1]{0.5 0.7311}"},
      {18, kSelf, "f32[1,3,1]{1 2 6} f32[1,3]{0 1 1} f32[3]{0 0 1} i32[1]{2}",
       "f32[1,3,1]{2.5 2.5 2.5}"},
      {18, kSelf, "f32[1,3,1]{1 2 6} f32[1,3]{0 1 1} _ i32[2]{3 1}", "f32[1,3,1]{4 4 4}"},
      {18, kSelf, "f32[1,3,1]{1 2 6} f32[1,3]{0 1 1} _ i32[1,3]{1 0 1}", "f32[1,3,1]{3.5 3.5 3.5}"},
      {18, kSelf, "f32[1,2,1]{1 2} f32[1,3]{0 1 1} _ i32[1,2,2]{0 1 1 0}", "f32[1,2,1]{2 1}"},
      {18, "com.microsoft.Attention<num_heads=1 unidirectional=1>",
       "f32[1,2,1]{2 6} f32[1,3]{0 2 1} _ _ f32[2,1,1,1,1]{9 1}",
       "f32[1,2,1]{1.5 3} f32[2,1,1,3,1]{9 4 12 1 2 6}"},
      {18, "com.microsoft.QAttention<num_heads=1>",
       "u8[1,2,1]{3 5} i8[1,3]{1 2 4} f32[3]{0 0 1} f32[]{2} f32[]{0.5} _ u8[]{1} i8[]{1}",
       "f32[1,2,1]{10 10}"},
      {18, "com.microsoft.MultiHeadAttention<num_heads=2>",
       "f32[1,1,2]{0 0} f32[1,2,2]{1 2 3 4} f32[1,2,2]{1 10 3 30} _ _ f32[1,2,1,2]{0 0 -inf 0}",
       "f32[1,1,2]{2 30}"},
  });
  const Outcome rotary(
      "(x: f32[1,1,3]) { y = com.microsoft.Attention<num_heads=1 do_rotary=1>(x, x) } (y)");
  EXPECT_THAT(rotary.Run(),
              ::testing::HasSubstr("sets 'do_rotary', which Pliant does not support"));
}

TEST(OpsTest, TheManualListsEveryOp) {
  std::stringstream manual;
  manual << std::ifstream("docs/reference/operators.md").rdbuf();
  EXPECT_TRUE(manual.str().find("\n\n" + OperatorTable() + "\n") != std::string::npos)
      << "Put this table in docs/reference/operators.md:\n"
      << OperatorTable();
}

}  // namespace
}  // namespace pliant::onnx
