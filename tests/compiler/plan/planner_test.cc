#include "compiler/plan/planner.h"

#include <cstring>

#include "compiler/codegen/cpu/levels.h"
#include "compiler/codegen/library_calls.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "llvm/ADT/StringExtras.h"
#include "runtime/plan/preview.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant::plan {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Gives each fusion one launch, and no real code. As a GPU it refuses what yields f64, and has a
// first version that only a large device prefers.
class FakeBackEnd : public codegen::BackEnd {
 public:
  explicit FakeBackEnd(bool is_gpu) : is_gpu_(is_gpu) {
    target_ = {.name = is_gpu ? "opencl" : "cpu", .memory = {.is_the_hosts = !is_gpu}};
    if (!is_gpu) target_.library = codegen::cpu::Levels().front().library;
  }

  const codegen::Target& target() const override { return target_; }

  std::vector<codegen::Schedule> Schedules() override {
    return {codegen::LibraryCalls, std::bind_front(&FakeBackEnd::Fusions, this)};
  }

  absl::Status Finish(codegen::KernelModule& /*module*/, const codegen::Dump& /*dump*/,
                      proto::Code& code) override {
    for (uint32_t i = 0; i < functions_; ++i) code.add_functions(absl::StrCat("f", i));
    return absl::OkStatus();
  }

 private:
  codegen::Offer Fusions(const codegen::Kernel& kernel) {
    if (kernel.library_op != nullptr) return {};
    const ir::TensorType type = ir::TypeOf(kernel.results()[0]);
    if (is_gpu_ && type.getDtype() == ir::DType::kF64) {
      return codegen::Offer(absl::UnimplementedError("no doubles"));
    }
    const codegen::Launch launch = {functions_++,
                                    {},
                                    type.elementCount(),
                                    kernel.indexing.Constant(1),
                                    kernel.indexing.Constant(0),
                                    is_gpu_ ? 64u : 0u};
    const codegen::Variant general = {
        "general", [=](codegen::VersionBuilder& version) { version.launches().push_back(launch); }};
    if (!is_gpu_) return {general};
    codegen::Variant wide = general;
    wide.preference = shape::Less(launch.work, kernel.device.units);
    return {wide, general};
  }

  bool is_gpu_;
  codegen::Target target_;
  uint32_t functions_ = 0;
};

enum class Device { kCpu, kGpu };

// Plans `text` for two CPU levels, after making each primitive a fusion of its own.
proto::Artifact PlanOf(const std::string& text, Device device = Device::kCpu) {
  ParsedModel parsed(text);
  parsed.model().walk([](mlir::Operation* op) {
    if (!mlir::isa<ir::MapOp, ir::BroadcastOp, ir::GatherOp, ir::MatmulOp>(op)) return;
    if (mlir::isa<ir::FusionOp>(op->getParentOp())) return;
    mlir::OpBuilder builder(op);
    const auto kind = mlir::isa<ir::MatmulOp>(op) ? ir::FusionKind::kMatmul : ir::FusionKind::kLoop;
    auto fusion =
        ir::FusionOp::create(builder, op->getLoc(), op->getResultTypes(), kind, op->getOperands());
    mlir::Block* body = builder.createBlock(&fusion.getBodyRegion());
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      operand.set(body->addArgument(operand.get().getType(), op->getLoc()));
    }
    op->replaceAllUsesWith(fusion);
    op->moveBefore(body, body->end());
    ir::YieldOp::create(builder, op->getLoc(), op->getResults());
  });
  mlir::MLIRContext& context = *parsed.model().getContext();
  codegen::Generator gpu(context, std::make_unique<FakeBackEnd>(true));
  codegen::Generator first(context, std::make_unique<FakeBackEnd>(false));
  codegen::Generator second(context, std::make_unique<FakeBackEnd>(false));
  if (device == Device::kCpu) return Assemble(Plan(parsed.model(), {}, {&first, &second}).value());
  return Assemble(Plan(parsed.model(), {}, {&gpu, &first, &second}).value());
}

// The runtime validates the plan on its way to a preview.
absl::StatusOr<CallPreview> Preview(const proto::Artifact& artifact,
                                    const std::map<std::string, int64_t>& dims) {
  const std::string bytes = proto::Serialize(artifact).value();
  return PreviewCall(proto::VerifiedFile::FromBytes(bytes).value(), dims, /*threads=*/1);
}

// A letter for each step, as in "EAK" for Evaluate, Allocate, Kernel.
std::string Outline(const google::protobuf::RepeatedPtrField<proto::Step>& steps) {
  std::string text;
  for (const proto::Step& step : steps) {
    text += "?EKARC+MB=IL"[step.action_case()];
    if (step.has_loop()) text += "(" + Outline(step.loop().steps()) + ")";
    if (!step.has_branch()) continue;
    text +=
        "(" + Outline(step.branch().then_steps()) + "|" + Outline(step.branch().else_steps()) + ")";
  }
  return text;
}

TEST(PlannerTest, AChainTakesTurnsInTwoSlotsAndEndsInItsOutput) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%x "x": f32[n]) -> ["y"] {
    %0 = pl.map exp %x : (f32[n]) -> f32[n]
    %1 = pl.map exp %0 : (f32[n]) -> f32[n]
    %2 = pl.map cast %1 : (f32[n]) -> f64[n]
    %3 = pl.map cast %2 : (f64[n]) -> u8[n]
    %4 = pl.map neg %3 : (u8[n]) -> u8[n]
    %y = pl.reshape %4 : (u8[n]) -> u8[1, n]
    pl.yield %y : u8[1, n]
  })");
  EXPECT_EQ(Outline(artifact.program.steps()), "EKKKKAK");
  EXPECT_EQ(artifact.program.steps(6).kernel().outputs(0), artifact.program.outputs(0).buffer());
  EXPECT_EQ(Preview(artifact, {{"n", 100}}).value().arena_bytes, 832 + 448);
  EXPECT_EQ(Preview(artifact, {{"n", 0}}).value().arena_bytes, 0);
  EXPECT_THAT(Preview(artifact, {{"n", int64_t{1} << 61}}).status().message(),
              HasSubstr("overflows"));
}

TEST(PlannerTest, ASlotHoldsTheLargerOfUnrelatedSizesAndAnAliasKeepsItTaken) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%x "x": u8[n], %z "z": u8[m]) -> ["a", "b"] {
    %0 = pl.map neg %x : (u8[n]) -> u8[n]
    %alias = pl.reshape %0 : (u8[n]) -> u8[n, 1]
    %1 = pl.map abs %x : (u8[n]) -> u8[n]
    %column = pl.reshape %1 : (u8[n]) -> u8[n, 1]
    %a = pl.map add %alias, %column : (u8[n, 1], u8[n, 1]) -> u8[n, 1]
    %2 = pl.map neg %z : (u8[m]) -> u8[m]
    %b = pl.map neg %2 : (u8[m]) -> u8[m]
    pl.yield %a, %b : u8[n, 1], u8[m]
  })");
  EXPECT_EQ(Preview(artifact, {{"n", 640}, {"m", 64}}).value().arena_bytes, 640 + 640);
  EXPECT_EQ(Preview(artifact, {{"n", 64}, {"m", 640}}).value().arena_bytes, 64 + 640);
}

TEST(PlannerTest, SizesFromDataAndFromBranchesComeFromThePool) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%k "k": i64[1]) -> ["y"] {
    pl.bind <c> = %k : i64[1]
    %0 = pl.broadcast %k : (i64[1]) -> i64[c]
    %y = pl.if <"c > 4"> binds <r> : (i64[r]) {
      %1 = pl.map neg %0 : (i64[c]) -> i64[c]
      pl.yield %1 : i64[c]
    } else {
      pl.yield %k : i64[1]
    }
    %z = pl.map neg %y : (i64[r]) -> i64[r]
    pl.yield %z : i64[r]
  })");
  EXPECT_EQ(Outline(artifact.program.steps()), "EBEAKI(EAKM=|EACM=)REAKR");
  EXPECT_EQ(Preview(artifact, {}).value().arena_bytes, 0);
}

TEST(PlacementTest, AModelThatStaysOnTheGpuHasNoCpuCode) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%x "x": f32[n]) -> ["y"] {
    %y = pl.map exp %x : (f32[n]) -> f32[n]
    pl.yield %y : f32[n]
  })",
                                          Device::kGpu);
  EXPECT_EQ(Outline(artifact.program.steps()), "EAK");
  EXPECT_EQ(artifact.program.code_size(), 1);
  EXPECT_THAT(artifact.program.free_symbols(), ElementsAre("n"));
  const CallPreview preview = Preview(artifact, {{"n", 100}}).value();
  EXPECT_EQ(preview.kernels.front().version, std::nullopt);
  EXPECT_FALSE(preview.complete);
  EXPECT_EQ(preview.staging_bytes, 400 + 400);
}

TEST(PlacementTest, DataCrossesOnlyWhereTheDeviceChanges) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%x "x": f32[2]) -> ["y"] {
    %w = pl.constant <f64 "000000000000F03F0000000000000040"> : f64[2]
    %0 = pl.map cast %x : (f32[2]) -> f64[2]
    %1 = pl.map add %0, %w : (f64[2], f64[2]) -> f64[2]
    %y = pl.map cast %1 : (f64[2]) -> f32[2]
    pl.yield %y : f32[2]
  })",
                                          Device::kGpu);
  const proto::Program& program = artifact.program;
  ASSERT_EQ(Outline(program.steps()),
            "E"
            "ACAKR"
            "AKCRR"
            "AK");
  const proto::Kernel& add = program.steps(7).kernel();
  EXPECT_EQ(add.host_reason(), "no doubles");
  EXPECT_EQ(add.inputs(0), program.steps(4).kernel().outputs(0));
  EXPECT_EQ(program.buffers(add.inputs(1)).kind(), proto::Buffer::WEIGHT);
  ASSERT_EQ(add.versions_size(), 2);
  EXPECT_EQ(add.versions(0).code(), 1);
  EXPECT_EQ(add.versions(1).code(), 2);
  EXPECT_EQ(program.steps(12).kernel().host_reason(), "");
  EXPECT_EQ(Preview(artifact, {}).value().pool_bytes, 16 + 16);
}

TEST(PlacementTest, AHostResultServesBothSidesInABranch) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%x "x": f64[n]) -> ["y"] {
    %0 = pl.map neg %x : (f64[n]) -> f64[n]
    %y = pl.if <"n > 4"> binds <r> : (f64[r]) {
      %1 = pl.map neg %0 : (f64[n]) -> f64[n]
      pl.yield %1 : f64[n]
    } else {
      pl.yield %x : f64[n]
    }
    %z = pl.map cast %0 : (f64[n]) -> f32[n]
    pl.yield %y : f64[r]
  })",
                                          Device::kGpu);
  EXPECT_EQ(Outline(artifact.program.steps()), "EACAKCRI(EAKACR=|EAC=)EKR");
  EXPECT_TRUE(Preview(artifact, {{"n", 5}}).ok());
}

TEST(PlannerTest, PacksWeightsFirstInOrderOfUseAndStoresEachOnce) {
  std::vector<float> matrix(40 * 70);
  for (size_t i = 0; i < matrix.size(); ++i) matrix[i] = i + 1;
  const std::string bytes(reinterpret_cast<const char*>(matrix.data()), 4 * matrix.size());
  const std::string data = absl::StrCat("<f32 \"", llvm::toHex(bytes), "\">");
  const proto::Artifact artifact = PlanOf(absl::StrFormat(
      R"(pl.model() -> ["y", "flat"] {
        %%second = pl.constant packed %1$s : f32[70, 40]
        %%first = pl.constant packed %1$s : f32[40, 70]
        %%plain = pl.constant %1$s : f32[70, 40]
        %%flat = pl.constant %1$s : f32[2800]
        %%0 = pl.matmul packed %%plain, %%first : (f32[70, 40], f32[40, 70]) -> f32[70, 70]
        %%y = pl.matmul packed %%0, %%second : (f32[70, 70], f32[70, 40]) -> f32[70, 40]
        pl.yield %%y, %%flat : f32[70, 40], f32[2800]
      })",
      data));
  const auto& weights = artifact.program.weights();
  ASSERT_EQ(weights.size(), 3);
  EXPECT_EQ(weights[1].offset(), 0);
  EXPECT_EQ(weights[2].offset(), 5 * 40 * 64);
  EXPECT_EQ(weights[0].offset(), 5 * 40 * 64 + 3 * 70 * 64);
  EXPECT_TRUE(artifact.weights.substr(weights[0].offset()) == bytes);

  std::vector<float> panels(5 * 40 * 16);
  std::memcpy(panels.data(), artifact.weights.data(), 4 * panels.size());
  for (int k = 0; k < 40; ++k) {
    for (int n = 0; n < 80; ++n) {
      ASSERT_EQ(panels[(n / 16 * 40 + k) * 16 + n % 16], n < 70 ? matrix[k * 70 + n] : 0);
    }
  }
}

TEST(PlannerTest, DescribesKernels) {
  const proto::Artifact artifact = PlanOf(R"(pl.model(%x "x": f32[n, n], %i "i": i64[n]) -> ["y"] {
    %0 = pl.fusion stitch(%x) : (f32[n, n]) -> f32[n, n] {
    ^body(%a: f32[n, n]):
      %p = pl.matmul %a, %a : (f32[n, n], f32[n, n]) -> f32[n, n] loc("scores")
      %s = pl.stage %p : (f32[n, n]) -> f32[n, n] loc("scores")
      %q = pl.matmul %s, %a : (f32[n, n], f32[n, n]) -> f32[n, n] loc("context")
      pl.yield %q : f32[n, n]
    }
    %1 = pl.gather [-1, 0] %0, %i : (f32[n, n], i64[n]) -> f32[n] loc("pick")
    %y = pl.arg_sort 0 %1 : (f32[n]) -> i64[n]
    pl.yield %y : i64[n]
  })");
  const proto::Kernel& attention = artifact.program.steps(1).kernel();
  EXPECT_EQ(attention.name(), "attention_0");
  EXPECT_THAT(attention.nodes(), ElementsAre("scores", "context"));
  EXPECT_EQ(artifact.program.steps(2).kernel().faults(0).origin(), "pick");
  const proto::Kernel& sort = artifact.program.steps(4).kernel();
  EXPECT_EQ(sort.name(), "library_2");
  ASSERT_EQ(sort.versions_size(), 2);
  EXPECT_EQ(sort.versions(1).code(), 1);
  EXPECT_TRUE(sort.versions(1).launches(0).call().has_arg_sort());
}

TEST(PlannerTest, DescribesChecksAndConstraints) {
  const proto::Artifact artifact =
      PlanOf(R"(pl.model(%x "x": u8[b, s, 6], %z "z": u8[b, t, one]) -> ["y"] {
    pl.check <"s <= 512"> else "is too long" <> loc("table")
    pl.check <"one == 1"> else "is not 1" <> loc("squeeze")
    pl.check <"s == t"> else "differ" <> loc("add")
    pl.check <"b % 2 == 0"> else "is odd" <> loc("split")
    %0 = pl.reshape %x : (u8[b, s, 6]) -> u8["b*s", 2, 3] loc("flatten")
    %y = pl.reshape %0 : (u8["b*s", 2, 3]) -> u8[b, 1, s, 6] loc("restore")
    pl.yield %y : u8[b, 1, s, 6]
  })");
  const proto::Program& program = artifact.program;
  EXPECT_THAT(program.free_symbols(), ElementsAre("b", "s"));
  std::vector<std::string> constraints;
  for (const proto::Constraint& constraint : program.constraints()) {
    constraints.push_back(absl::StrCat(
        constraint.origin(), constraint.checked() ? " checks " : ": ", constraint.text()));
  }
  EXPECT_THAT(constraints,
              ElementsAre("the inputs' dim names: b = x[0] = z[0]", "table checks s <= 512",
                          "squeeze checks one == 1", HasSubstr("add checks"),
                          "split checks b % 2 == 0", "flatten: [b, s] = [b*s]"));

  const auto error = [&](int64_t b, int64_t s, int64_t t, int64_t one) {
    return Preview(artifact, {{"b", b}, {"s", s}, {"t", t}, {"one", one}}).status().ToString();
  };
  EXPECT_EQ(error(2, 512, 512, 1), "OK");
  EXPECT_THAT(error(2, 600, 1, 1), HasSubstr("s = 600, but this model allows at most 512"));
  EXPECT_THAT(error(2, 3, 3, 2), HasSubstr("one = 2, but this model needs 1"));
  EXPECT_THAT(error(2, 3, 4, 1), HasSubstr("add differ"));
  EXPECT_FALSE(program.steps(0).evaluate().checks(3).has_bounds());
}

}  // namespace
}  // namespace pliant::plan
