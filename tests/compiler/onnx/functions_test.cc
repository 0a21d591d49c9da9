// Functions that a model defines for itself.
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/onnx/model_text.h"
#include "tests/compiler/onnx/outcome.h"

namespace pliant::onnx {
namespace {

using onnx_schema::FunctionProto;
using onnx_schema::ModelProto;
using ::testing::HasSubstr;

// Defines `name` in the domain "my", from a graph without initializers.
FunctionProto& Define(ModelProto& model, const std::string& name, const std::string& text,
                      int opset = 18) {
  const onnx_schema::GraphProto graph = ParseModel(text).graph();
  FunctionProto& function = *model.add_functions();
  function.set_domain("my");
  function.set_name(name);
  function.add_opset_import()->set_version(opset);
  for (const auto& input : graph.input()) function.add_input(input.name());
  for (const auto& output : graph.output()) function.add_output(output.name());
  *function.mutable_node() = graph.node();
  return function;
}

constexpr char kOneCall[] = "(x: f32[n]) { y = my.F0(x) } (y)";

TEST(FunctionsTest, AttributesComeFromTheCallOrADefaultOrAreLeftOut) {
  ModelProto model = ParseModel(
      "(x: f32[n]) { a = my.Outer<slope=0.25>(x) b = my.Outer(x) c = my.Plain(x) } (a, b, c)");
  Define(model, "Outer", "(x) { y = my.Inner<k=@slope>(x) } (y)").add_attribute("slope");
  auto& fallback =
      *Define(model, "Inner", "(x) { y = LeakyRelu<alpha=@k>(x) } (y)").add_attribute_proto();
  fallback.set_name("k");
  fallback.set_type(onnx_schema::AttributeProto::FLOAT);
  fallback.set_f(0.5);
  Define(model, "Plain", "(x) { y = LeakyRelu<alpha=@k>(x) } (y)").add_attribute("k");
  EXPECT_EQ(Outcome(model).Run("f32[1]{-8}"), "f32[1]{-2} f32[1]{-4} f32[1]{-0.08}");
}

TEST(FunctionsTest, NeverReplaceAnOperatorOfTheModelsOpset) {
  const auto outcome = [](const std::string& domain, const std::string& name, int opset) {
    const std::string op = domain.empty() ? name : absl::StrCat(domain, ".", name);
    ModelProto model = ParseModel(absl::StrCat("(x: f32[n]) { y = ", op, "(x) } (y)"), opset);
    Define(model, name, "(a) { b = Neg(a) } (b)").set_domain(domain);
    return Outcome(model).Run("f32[2]{-10 20}");
  };
  EXPECT_EQ(outcome("", "Relu", 18), "f32[2]{0 20}");
  EXPECT_EQ(outcome("com.microsoft", "Gelu", 18), "f32[2]{-0 20}");
  EXPECT_THAT(outcome("", "Det", 18), HasSubstr("refused: "));
  EXPECT_EQ(outcome("", "Gelu", 18), "f32[2]{10 -20}");
  EXPECT_EQ(outcome("", "Mine", 18), "f32[2]{10 -20}");
}

TEST(FunctionsTest, OverloadsDiffer) {
  ModelProto model = ParseModel("(x: f32[n]) { a = my.F(x) b = my.F(x) } (a, b)");
  Define(model, "F", "(x) { y = Neg(x) } (y)");
  model.mutable_graph()->mutable_node(1)->set_overload("twice");
  EXPECT_THAT(Outcome(model).Run(), HasSubstr("my.F (overload 'twice')"));
  Define(model, "F", "(x) { y = Add(x, x) } (y)").set_overload("twice");
  EXPECT_EQ(Outcome(model).Run("f32[1]{3}"), "f32[1]{-3} f32[1]{6}");
}

TEST(FunctionsTest, HaveTheirOwnOpsetAndMayLackInputs) {
  ModelProto model = ParseModel(kOneCall);
  Define(model, "F0", "(x, low) { c = Clip(x, low) y = Unsqueeze<axes=[0]>(c) } (y)", 11);
  EXPECT_EQ(Outcome(model).Run("f32[1]{-3}"), "f32[1,1]{-3}");
}

TEST(FunctionsTest, SubgraphsSeeTheFunctionsNamesAndAttributes) {
  ModelProto model = ParseModel("(x: f32[n], c: bool[]) { y = my.F<k=f32[]{7}>(x, c) } (y)");
  Define(model, "F", R"((v, c) {
      y = If<then_branch=() { k = Constant<value=@k>() a = Add(v, k) } (a)
             else_branch=() { b = my.G(v) } (b)>(c) } (y))")
      .add_attribute("k");
  Define(model, "G", "(v) { y = Neg(v) } (y)");
  const Outcome outcome(model);
  EXPECT_EQ(outcome.Run("f32[1]{3} bool[]{1}"), "f32[1]{10}");
  EXPECT_EQ(outcome.Run("f32[1]{3} bool[]{0}"), "f32[1]{-3}");
}

TEST(FunctionsTest, MistakesAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"(v) { y = Neg(x) } (y)", "uses 'x', which no input"},
      {"(v) { y = Neg(v) } (z)", "does not define its output 'z'"},
      {"(v) { y = Not(v) } (y)", "node 'y' (Not) in node 'y' (F0) needs a bool"},
      {"(v) { y = Unheard(v) } (y)", "Unheard: 1 use"},
      {"(v) { y = my.F0(v) } (y)", "is a recursive call"},
      {"() { y = Constant<value_int=1>() } (y)", "has 1 inputs, but takes at most 0"},
  };
  for (auto [body, message] : cases) {
    ModelProto model = ParseModel(kOneCall);
    Define(model, "F0", body);
    EXPECT_THAT(Outcome(model).Run(), HasSubstr(message));
  }
}

std::string RunChain(int length, const char* body) {
  ModelProto model = ParseModel(kOneCall);
  for (int i = 0; i < length; ++i) {
    Define(model, absl::StrCat("F", i), absl::Substitute(body, i + 1));
  }
  Define(model, absl::StrCat("F", length), "(x) { y = Neg(x) } (y)");
  return Outcome(model).Run("f32[1]{3}");
}

TEST(FunctionsTest, NestingAndExpansionAreLimited) {
  EXPECT_EQ(RunChain(63, "(x) { y = my.F$0(x) } (y)"), "f32[1]{-3}");
  EXPECT_THAT(RunChain(64, "(x) { y = my.F$0(x) } (y)"), HasSubstr("more than 64 functions deep"));
  EXPECT_THAT(RunChain(60, "(x) { t = my.F$0(x) y = my.F$0(t) } (y)"),
              HasSubstr("expand to more than"));
}

}  // namespace
}  // namespace pliant::onnx
