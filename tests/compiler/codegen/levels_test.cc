// A file with code for several CPU levels.
#include "compiler/codegen/cpu/levels.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "gmock/gmock.h"
#include "runtime/plan/code_choice.h"
#include "tests/compiler/codegen/compiled_model.h"
#include "tests/compiler/codegen/models.h"

namespace pliant {
namespace {

CompileOptions EveryLevel() { return {.cpu_levels = {"armv8-a", "x86-64-v3", "x86-64-v4"}}; }

// The level that a CPU gets which is of `architecture` and lacks the features that begin with
// `missing`, or else the error.
std::string LevelFor(const proto::Program& program, const std::string& architecture,
                     const std::string& missing) {
  const auto supports = [&](absl::string_view wanted, absl::Span<const std::string> features) {
    const auto is_missing = [&](const std::string& name) {
      return absl::StartsWith(name, missing);
    };
    if (wanted == architecture && std::ranges::none_of(features, is_missing)) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError("unfit");
  };
  const absl::StatusOr<int> code = runtime::ChooseCode(program, supports);
  return code.ok() ? program.code(*code).level() : code.status().ToString();
}

TEST(LevelsTest, EachCpuGetsTheBestLevelThatItHas) {
  const CompiledModel model(models::Transpose("f32"), EveryLevel());
  EXPECT_EQ(LevelFor(model.program(), "x86_64", "amx"), "x86-64-v4");
  EXPECT_EQ(LevelFor(model.program(), "x86_64", "avx512"), "x86-64-v3");
  EXPECT_EQ(LevelFor(model.program(), "x86_64", "avx512vl"), "x86-64-v3");
  EXPECT_EQ(LevelFor(model.program(), "aarch64", "sve"), "armv8-a");
  EXPECT_THAT(LevelFor(model.program(), "x86_64", "avx2"),
              ::testing::HasSubstr("at level x86-64-v4, unfit; at level x86-64-v3, unfit"));
}

// The levels differ in their guards, work, scratch and workspace, so each needs its own versions.
TEST(LevelsTest, ThisCpuRunsItsBestLevelWithThatLevelsVersions) {
  CompiledModel linear(models::Linear(19, 131), EveryLevel());
  ASSERT_EQ(linear.program().code_size(), 3);
  EXPECT_EQ(linear.LoadedLevel(), codegen::cpu::FindLevel("").value()->base().level);
  for (int64_t m : {1, 7, 193}) linear.ExpectAgreesAt({{"m", m}}, kReordered);

  CompiledModel softmax(models::Softmax(), EveryLevel());
  for (int64_t c : {4, 8, 16, 10007}) softmax.ExpectAgreesAt({{"r", 3}, {"c", c}}, kReordered);
}

}  // namespace
}  // namespace pliant
