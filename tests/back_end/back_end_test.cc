// Back ends that are added from outside the compiler, through its seam alone.
#include <sstream>

#include "compiler/back_ends.h"
#include "compiler/options.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tests/back_end/abacus.h"
#include "tests/compiler/onnx/model_text.h"

namespace pliant {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr char kArithmeticThenMatmul[] = R"((a: f32[n,2], b: f32[n,2], c: f32[3]) {
  p = Mul(a, b) t = Add(p, f32[]{1}) y = MatMul(t, f32[2,1]{10 100}) z = Sub(c, f32[3]{1 2 4})
} (y, z))";

absl::StatusOr<proto::Artifact> CompileFor(const std::string& target, const char* text,
                                           std::ostream* explain = nullptr) {
  CompileOptions options = {.explain = explain};
  PLIANT_RETURN_IF_ERROR(SetTarget(options, target));
  const std::string bytes = onnx::ParseModel(text).SerializeAsString();
  PLIANT_ASSIGN_OR_RETURN(onnx::Source source, onnx::Source::InMemory(bytes));
  return Compile(source, options);
}

struct Outcome {
  std::vector<std::vector<float>> outputs;
  std::vector<std::string> versions;
};

// Calls kArithmeticThenMatmul with `rows` rows, each of which is {2, 3} in both `a` and `b`.
Outcome CallWithRows(const proto::Artifact& artifact, int64_t rows) {
  const auto model = Model::LoadFromBytes(proto::Serialize(artifact).value()).value();
  std::vector<float> a;
  for (int64_t row = 0; row < rows; ++row) a.insert(a.end(), {2, 3});
  const std::vector<float> c = {5, 5, 5};
  const int64_t matrix[] = {rows, 2};
  const int64_t vector[] = {3};
  const TensorView view = {DType::kFloat32, matrix, a.data(), a.size() * sizeof(float)};
  Outcome outcome;
  const auto note = [&](const KernelProfile& kernel) {
    outcome.versions.emplace_back(kernel.version);
  };
  const std::vector<Tensor> outputs =
      model
          ->Run({{"a", view},
                 {"b", view},
                 {"c", {DType::kFloat32, vector, c.data(), c.size() * sizeof(float)}}},
                {.profile = note})
          .value();
  for (const Tensor& output : outputs) {
    outcome.outputs.emplace_back(output.elements<float>().begin(), output.elements<float>().end());
  }
  return outcome;
}

std::vector<std::vector<float>> RightOutputs(int64_t rows) {
  return {std::vector<float>(rows, 5 * 10 + 10 * 100), {4, 3, 1}};
}

TEST(AbacusTest, RunsAModelAtEveryShapeAndLeavesTheRestToTheHost) {
  EXPECT_THAT(CompileFor("abacus", kArithmeticThenMatmul).status().message(),
              HasSubstr("--target takes one of cpu, cuda, opencl"));
  abacus::RegisterBackEnd();
  const proto::Artifact artifact = CompileFor("abacus", kArithmeticThenMatmul).value();
  EXPECT_THAT(artifact.program.code(0).object(),
              HasSubstr("load 0 load 1 mul const 1 add store 2"));
  std::vector<std::pair<std::string, std::string>> kernels;
  for (const proto::Step& step : artifact.program.steps()) {
    if (step.has_kernel()) kernels.emplace_back(step.kernel().kind(), step.kernel().host_reason());
  }
  EXPECT_THAT(kernels,
              ElementsAre(Pair("loop", ""), Pair("matmul", "an abacus only adds and multiplies"),
                          Pair("loop", "")));

  EXPECT_THAT(Model::LoadFromBytes(proto::Serialize(artifact).value()).status().message(),
              HasSubstr("abacus"));
  abacus::RegisterDriver();
  for (const int64_t rows : {0, 1, 4, 5, 6, 1009}) {
    const Outcome outcome = CallWithRows(artifact, rows);
    EXPECT_EQ(outcome.outputs, RightOutputs(rows));
    EXPECT_EQ(outcome.versions.front(), rows % 5 == 0 ? "whole rods" : "single beads");
  }
}

// Asks the element emitter for an element of a matmul, which only a schedule can compute.
codegen::Offer Mistaken(const codegen::Kernel& kernel) {
  if (!kernel.Is(ir::FusionKind::kMatmul)) return {};
  const auto emit = [&](codegen::Body& body) -> codegen::Work {
    const mlir::Value result = kernel.results()[0];
    const ir::Element first = {result, ir::Index(2, body.indexing.Constant(0))};
    body.emitter.Store(first, body.emitter.Compute(first));
    return {body.indexing.Constant(1), body.indexing.Constant(1)};
  };
  return {{"mistaken", [=](codegen::VersionBuilder& version) { version.AddLaunch(emit); }}};
}

// The CPU's back end, with that schedule before its own or in place of them.
class MistakenCpu : public codegen::BackEnd {
 public:
  explicit MistakenCpu(bool has_others)
      : cpu_(std::move(CreateBackEnds({}).value().front())), has_others_(has_others) {}

  const codegen::Target& target() const override { return cpu_->target(); }
  std::vector<codegen::Schedule> Schedules() override {
    std::vector<codegen::Schedule> schedules = {Mistaken};
    if (has_others_) llvm::append_range(schedules, cpu_->Schedules());
    return schedules;
  }
  void Export(codegen::Builder& b, const codegen::EntryPoint& entry) const override {
    cpu_->Export(b, entry);
  }
  absl::Status Finish(codegen::KernelModule& module, const codegen::Dump& dump,
                      proto::Code& code) override {
    return cpu_->Finish(module, dump, code);
  }

 private:
  std::unique_ptr<codegen::BackEnd> cpu_;
  bool has_others_;
};

absl::StatusOr<proto::Artifact> CompileWithMistake(bool has_others, const char* text,
                                                   std::ostream* explain = nullptr) {
  RegisterBackEnd("with a mistake", [=](const CompileOptions& /*options*/) {
    codegen::BackEnds back_ends;
    back_ends.push_back(std::make_unique<MistakenCpu>(has_others));
    return back_ends;
  });
  return CompileFor("with a mistake", text, explain);
}

TEST(FailingScheduleTest, LeavesItsShapesToTheNextSchedule) {
  std::ostringstream explanation;
  const Outcome outcome =
      CallWithRows(CompileWithMistake(true, kArithmeticThenMatmul, &explanation).value(), 7);
  EXPECT_THAT(
      explanation.str(),
      ::testing::ContainsRegex("version 'mistaken' of .*MatMul.* is left out: .* bug in Pliant"));
  EXPECT_EQ(outcome.outputs, RightOutputs(7));
  EXPECT_THAT(outcome.versions[1], ::testing::StartsWith("any rows"));
}

TEST(FailingScheduleTest, IsAnErrorIfItWasTheLast) {
  const absl::Status status =
      CompileWithMistake(false, "(a: f32[n,2], b: f32[2,3]) { y = MatMul(a, b) } (y)").status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInternal);
  EXPECT_THAT(status.message(), HasSubstr("MatMul"));
  EXPECT_THAT(status.message(), HasSubstr("an element that it had not computed"));
}

TEST(FailingScheduleTest, AKernelThatNoScheduleTakesIsAnError) {
  EXPECT_THAT(CompileWithMistake(false, "(a: f32[n]) { y = Exp(a) } (y)").status().message(),
              HasSubstr("the target has no schedule for it"));
}

}  // namespace
}  // namespace pliant
