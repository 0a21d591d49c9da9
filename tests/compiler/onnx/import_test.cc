// Shapes, signatures and malformed graphs.
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/onnx/model_text.h"
#include "tests/compiler/onnx/outcome.h"

namespace pliant::onnx {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(ShapesTest, ShapeArithmeticLeavesNoOps) {
  const Outcome model(R"((x: f32[b,s,6]) {
    dims = Shape<end=2>(x)
    target = Concat<axis=0>(dims, i64[2]{-1 1})
    unknown = Equal(target, i64[]{-1})
    wanted = Where(unknown, i64[]{6}, target)
    y = Reshape(x, wanted)
  } (y))");
  EXPECT_THAT(model.Ir(), AllOf(HasSubstr("f32[b, s, 6, 1]"), Not(HasSubstr("i64")),
                                Not(HasSubstr("pl.check"))));
}

TEST(ShapesTest, ASlicedPositionTableLimitsTheLength) {
  const Outcome model(R"((x: f32[s]) {
    n = Shape(x)
    rows = Slice(f32[3]{1 2 3}, i64[1]{0}, n)
    y = Add(x, rows)
  } (y))");
  EXPECT_THAT(model.Ir(), AllOf(HasSubstr("s <= 3"), Not(HasSubstr("pl.broadcast"))));
  EXPECT_EQ(model.Run("f32[2]{1 1}"), "f32[2]{2 3}");
  EXPECT_THAT(model.Run("f32[4]{1 1 1 1}"),
              StartsWith("failed: node 'y' (Add) cannot broadcast sizes 4 and 3"));
}

TEST(ShapesTest, AComputedZeroInATargetCopiesTheDim) {
  const Outcome model(R"((x: f32[a,2], z: f32[n]) {
    n = Shape(z)
    target = Concat<axis=0>(n, i64[1]{-1})
    y = Reshape(x, target)
  } (y))");
  EXPECT_EQ(model.Run("f32[2,2]{1 2 3 4} f32[0]{}"), "f32[2,2]{1 2 3 4}");
  EXPECT_EQ(model.Run("f32[2,2]{1 2 3 4} f32[1]{0}"), "f32[1,4]{1 2 3 4}");
  EXPECT_THAT(model.Run("f32[2,2]{1 2 3 4} f32[3]{0 0 0}"), HasSubstr("cannot reshape 4 elements"));
}

TEST(ShapesTest, AFactorOfTheCountIsTakenAtFaceValue) {
  const Outcome model(R"((x: f32[a,b]) {
    t = Transpose(x)
    target = Shape(t)
    y = Reshape(x, target)
  } (y))");
  EXPECT_THAT(model.Ir(), Not(HasSubstr("select")));
  EXPECT_EQ(model.Run("f32[0,0]{}"), "f32[0,0]{}");
  EXPECT_THAT(model.Run("f32[2,0]{}"), HasSubstr("has size 0 on axis 0 of its target"));
}

TEST(ShapesTest, NarrowIntegersWrap) {
  const Outcome model(R"((x: f32[n]) {
    n = Size(x)
    small = Mul(n, i64[]{100})
    large = Mul(n, i64[]{1073741824})
    a = Cast<to=3>(small)
    b = Cast<to=6>(large)
    c = Mul(n, i64[]{4611686018427387904})
  } (a, b, c))");
  EXPECT_EQ(model.Run("f32[2]{0 0}"), "i8[]{-56} i32[]{-2147483648} i64[]{-9223372036854775808}");
}

TEST(ShapesTest, SizesSurviveInt32AndFloatCasts) {
  const Outcome model(R"((x: f32[n]) {
    n = Size(x)
    narrow = Cast<to=6>(n)
    limit = Cast<to=1>(narrow)
    positions = Range(f32[]{0}, limit, f32[]{1})
    y = Add(x, positions)
  } (y))");
  EXPECT_THAT(model.Ir(), Not(HasSubstr("pl.bind")));
  EXPECT_EQ(model.Run("f32[2]{5 5}"), "f32[2]{5 6}");
}

TEST(ShapesTest, FloatArithmeticIsFoldedOrBound) {
  const char* text = R"((x: f32[n]) {
    n = Shape(x)
    f = Cast<to=1>(n)
    root = Sqrt(f)
    size = Cast<to=7>(root)
    y = ConstantOfShape(size)
  } (y))";
  EXPECT_EQ(Outcome(text).Run("f32[5]{0 0 0 0 0}"), "f32[2]{0 0}");
  EXPECT_THAT(Outcome(text, 18, {.dims = {{"n", 9, 9}}}).Ir(),
              AllOf(HasSubstr("f32[3]"), Not(HasSubstr("pl.bind"))));
}

TEST(ShapesTest, KnownEntriesBesideDataStayKnown) {
  const Outcome model(R"((k: i64[1]) {
    dims = Concat<axis=0>(k, i64[1]{2})
    y = ConstantOfShape(dims)
  } (y))");
  EXPECT_THAT(model.Ir(), HasSubstr(", 2]>"));
  EXPECT_EQ(model.Run("i64[1]{1}"), "f32[1,2]{0 0}");
  EXPECT_THAT(model.Run("i64[1]{-4}"), HasSubstr("the negative size -4"));
}

TEST(ShapesTest, AContradictionNamesBothNodes) {
  const Outcome model(R"((x: f32[n]) {
    a = MatMul(x, f32[2]{1 2})
    r = Relu(x)
    b = MatMul(r, f32[3]{1 2 3})
  } (a, b))");
  EXPECT_THAT(model.Ir(), AllOf(StartsWith("refused: node 'b'"), HasSubstr("node 'a'")));
}

TEST(ShapesTest, AContradictionThroughAProductNamesBothNodes) {
  const Outcome model(R"((x: f32[n,m]) {
    a = Reshape(x, i64[1]{12})
    b = Reshape(x, i64[2]{5 -1})
  } (a, b))");
  EXPECT_THAT(model.Ir(), AllOf(StartsWith("refused: node 'b'"), HasSubstr("node 'a'")));
}

TEST(ShapesTest, NamesakesThatContradictEachOtherAreUnrelated) {
  const Outcome model(R"((x: f32[n], y: f32[n]) {
    a = MatMul(x, f32[2]{1 2})
    b = MatMul(y, f32[3]{1 2 3})
  } (a, b))");
  EXPECT_EQ(model.Run("f32[2]{1 1} f32[3]{1 1 1}"), "f32[]{3} f32[]{6}");
}

TEST(GraphTest, NodesMayComeInAnyOrder) {
  const Outcome model("(x: f32[n]) { y = Sub(b, a) b = Mul(a, a) a = Neg(x) } (y)");
  EXPECT_EQ(model.Run("f32[2]{1 2}"), "f32[2]{2 6}");
}

TEST(ShapesTest, AMeanIsRoundedOnce) {
  const Outcome model("(x: f32[n]) { y = ReduceMean(x) } (y)");
  EXPECT_THAT(model.Ir(), testing::ContainsRegex("pl.reduce sum.*f64"));
}

TEST(ShapesTest, AMatrixOfWeightsSeesAllRowsAtOnce) {
  EXPECT_THAT(Outcome("(x: f32[b,s,2]) { y = MatMul(x, f32[2,1]{1 2}) } (y)").Ir(),
              HasSubstr("(!pl.tensor<f32[\"b*s\", 2]>, !pl.tensor<f32[2, 1]>)"));
}

constexpr char kTwoInputs[] = "(x: f32[n], y: f32[n,?]) { z = Neg(x) } (z)";

TEST(SignatureTest, ADimOptionIsChecked) {
  const Outcome model(kTwoInputs, 18, {.dims = {{"n", 1, 2}, {"y[1]", 0, 0}}});
  EXPECT_EQ(model.Run("f32[1]{1} f32[1,0]{}"), "f32[1]{-1}");
  EXPECT_THAT(model.Run("f32[3]{1 2 3} f32[3,0]{}"),
              StartsWith("failed: --dim n=1..2 allows sizes from 1 to 2, but it is 3"));
  EXPECT_THAT(model.Run("f32[1]{1} f32[1,1]{1}"), StartsWith("failed: --dim y[1]=0"));
  EXPECT_THAT(Outcome(kTwoInputs, 18, {.dims = {{"m", 1, 2}}}).Ir(), HasSubstr("'n', 'y[1]'"));
}

TEST(SignatureTest, IgnoredNamesStillTakeADimOption) {
  const Outcome model(kTwoInputs, 18, {.dims = {{"n", 1, 2}}, .ignore_dim_names = true});
  EXPECT_EQ(model.Run("f32[1]{1} f32[2,0]{}"), "f32[1]{-1}");
  EXPECT_THAT(model.Run("f32[1]{1} f32[3,0]{}"), StartsWith("failed: --dim n=1..2"));
}

TEST(SignatureTest, AnonymousDimsAreUnrelated) {
  EXPECT_EQ(Outcome("(x: f32[?,?,None,None,-1,-1]) { y = Size(x) } (y)").Run("f32[1,2,3,0,4,5]{}"),
            "i64[]{0}");
}

TEST(SignatureTest, AnInitializerThatIsAnInputIsADefault) {
  onnx_schema::ModelProto proto = ParseModel("(x: f32[1] = f32[1]{2}) { y = Neg(x) } (y)");
  EXPECT_EQ(Outcome(proto).Run(), "f32[1]{-2}");
  EXPECT_EQ(Outcome(proto).Run("f32[1]{5}"), "f32[1]{-5}");
  EXPECT_THAT(Outcome(proto, {.freeze_initializers = true}).Ir(), HasSubstr("pl.model()"));
  proto.set_ir_version(3);
  EXPECT_THAT(Outcome(proto).Ir(), HasSubstr("pl.model()"));
}

TEST(MalformedTest, TheErrorNamesTheNode) {
  const std::pair<const char*, const char*> examples[] = {
      {"y = Add(x)", "lacks its input 1"},
      {"y = Add(x, _)", "lacks its input 1"},
      {"y = Neg(x, x)", "has 2 inputs"},
      {"y z = Neg(x)", "has 2 outputs"},
      {"y = Add(x, k)", "which are f32[n, 3] and i64[1]"},
      {"y = Sqrt(k)", "needs a float"},
      {"y = Neg(nowhere)", "uses 'nowhere', which no"},
      {"z = Neg(y) y = Neg(z)", "before node 'z' (Neg) computes it; the nodes form a cycle"},
      {"y = Neg(x) y = Neg(x)", "defined already"},
      {"y = Softmax<axis=2>(x)", "axis 2, which is out of range for rank 2"},
      {"y = Softmax<axis=1.0>(x)", "to be an integer"},
      {"y = Softmax<axis=0 axis=1>(x)", "twice"},
      {"y = Relu<alpha=1.0>(x)", "attribute 'alpha', which Pliant does not support"},
      {"y = ReduceSum<keepdims=2>(x)", "to be 0 or 1"},
      {"y = Concat(x, x)", "lacks the attribute 'axis'"},
      {"y = Concat<axis=0>(x, f32[1]{1})", "needs rank 2"},
      {"y = Cast<to=8>(x)", "string"},
      {"y = Pad<mode='mirror'>(x, i64[4]{0 0 0 0})", "the mode 'mirror'"},
      {"y = Transpose<perm=[0,0]>(x)", "names axis 0 twice"},
      {"y = Reshape(x, i64[2]{-1 -1})", "more than once"},
      {"y = Gather<axis=1>(x, i64[]{3})", "index 3, which is out of range for the size 3"},
      {"y = Slice(x, k, k, i64[1]{0}, i64[1]{0})", "a step of 0"},
      {"y = Einsum<equation='abc'>(x)", "malformed"},
      {"y = ConstantOfShape(i64[2]{4611686018427387904 4})", "overflows"},
      {"z = Tile(i64[1]{1}, i64[1]{33}) y = ConstantOfShape(z)", "gives rank 33"},
  };
  for (const auto& [nodes, message] : examples) {
    const std::string text = std::string("(x: f32[n,3], k: i64[1]) {") + nodes + "} (y)";
    EXPECT_THAT(Outcome(text.c_str()).Ir(),
                AllOf(StartsWith("refused: node 'y'"), HasSubstr(message)));
  }
}

TEST(MalformedTest, TheErrorNamesTheInputOrOutput) {
  EXPECT_THAT(Outcome("(x: f32[1]) {} (y)").Ir(), HasSubstr("nothing defines the output 'y'"));
  EXPECT_THAT(Outcome("(x) {} (x)").Ir(), HasSubstr("input 'x' is not a tensor"));
  EXPECT_THAT(Outcome("(x: f32[], x: f32[]) {} (x)").Ir(), HasSubstr("input 'x' is listed twice"));
  EXPECT_THAT(Outcome("(x: f32[2] = f32[1]{1}) {} (x)").Ir(),
              HasSubstr("input 'x' is f32[2], but its initializer is f32[1]"));
}

}  // namespace
}  // namespace pliant::onnx
