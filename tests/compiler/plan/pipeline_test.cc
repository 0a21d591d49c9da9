// Plans that really run: IR through the whole pipeline and the runtime.
#include "compiler/pipeline.h"

#include <filesystem>
#include <sstream>

#include "absl/strings/match.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "mlir/Parser/Parser.h"
#include "runtime/model.h"
#include "tests/compiler/plan/array_tensors.h"
#include "tests/compiler/reference/control_flow_cases.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant {
namespace {

using reference::Array;
using ::testing::HasSubstr;

constexpr char kTwoKernels[] = R"(pl.model(%x "x": f32[n]) -> ["y"] {
  %0 = pl.map neg %x : (f32[n]) -> f32[n] loc("first")
  %y = pl.map abs %0 : (f32[n]) -> f32[n] loc("second")
  pl.yield %y : f32[n]
})";

// The outputs, or the error message. The runtime adds advice to that, so one that contains `cause`
// is cut down to it.
std::string Call(const Model& model, const std::string& inputs, const std::string& cause) {
  const std::vector<Array> arrays = ParseArrays(inputs);
  std::vector<Tensor> tensors;
  const absl::Status status = model.RunByPosition(ViewsOf(arrays), tensors);
  if (!status.ok()) return absl::StrContains(status.message(), cause) ? cause : status.ToString();
  return ToText(ArraysOf(tensors));
}

TEST(PipelineTest, ControlFlow) {
  for (const ModelCase& test : ControlFlowCases()) {
    for (FusionLevel level : {FusionLevel::kNone, FusionLevel::kStitch}) {
      ParsedModel parsed(test.model);
      const absl::StatusOr<proto::Artifact> artifact =
          CompileModel(parsed.model(), {.fusion = level});
      ASSERT_TRUE(artifact.ok()) << test.name << ": " << artifact.status();
      // Guard pages catch a wrong size, and only a shared arena shows a wrong lifetime.
      for (GuardPages guard : {GuardPages::kAfter, GuardPages::kOff}) {
        const std::unique_ptr<Model> model =
            Model::LoadFromBytes(proto::Serialize(*artifact).value(), {.guard_pages = guard})
                .value();
        for (const ModelCase::Call& call : test.calls) {
          EXPECT_EQ(Call(*model, call.inputs, call.expected), call.expected) << test.name;
        }
      }
    }
  }
}

TEST(PipelineTest, ListsEachLevelOnceWithTheMostCapableFirst) {
  ParsedModel parsed(kTwoKernels);
  const proto::Artifact artifact =
      CompileModel(parsed.model(), {.cpu_levels = {"x86-64-v3", "x86-64-v4", "x86-64-v3"}}).value();
  ASSERT_EQ(artifact.program.code_size(), 2);
  EXPECT_EQ(artifact.program.code(0).level(), "x86-64-v4");
  EXPECT_THAT(CompileModel(parsed.model(), {.cpu_levels = {"z80"}}).status().message(),
              HasSubstr("z80"));
}

TEST(PipelineTest, ExplainsAndDumpsIrThatParses) {
  const std::filesystem::path folder = ::testing::TempDir() + "pliant_pipeline_test_dump";
  std::filesystem::remove_all(folder);
  std::ostringstream explanation;
  ParsedModel parsed(kTwoKernels);
  ASSERT_TRUE(CompileModel(parsed.model(), {.fusion = FusionLevel::kNone,
                                            .dump_ir = folder.string(),
                                            .explain = &explanation})
                  .ok());
  EXPECT_THAT(explanation.str(), HasSubstr("loop_0 -> loop_1 not fused: "));

  for (const char* name : {"00-import.mlir", "14-fuse-none.mlir"}) {
    auto module = mlir::parseSourceFile<mlir::ModuleOp>((folder / name).string(),
                                                        parsed.model().getContext());
    ASSERT_TRUE(module) << name;
    std::vector<std::string> origins;
    module->walk([&](ir::MapOp map) { origins.push_back(ir::OriginOf(map)); });
    EXPECT_THAT(origins, ::testing::ElementsAre("first", "second"));
  }
  std::filesystem::remove_all(folder);
}

TEST(PipelineTest, IrThatDoesNotVerifyIsCalledABug) {
  ParsedModel parsed(kTwoKernels);
  parsed.model().walk([](ir::MapOp map) { map.setKind(ir::MapKind::kAdd); });
  const absl::Status status = CompileModel(parsed.model()).status();
  EXPECT_THAT(status.message(), HasSubstr("a bug in Pliant"));
  EXPECT_THAT(status.message(), HasSubstr("wrong number of operands"));
}

}  // namespace
}  // namespace pliant
