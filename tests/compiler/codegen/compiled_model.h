// Compiles IR for one target, and holds the code to the reference interpreter.
#ifndef PLIANT_TESTS_COMPILER_CODEGEN_COMPILED_MODEL_H_
#define PLIANT_TESTS_COMPILER_CODEGEN_COMPILED_MODEL_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "gtest/gtest.h"
#include "runtime/plan/preview.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant {

using Arrays = std::vector<reference::Array>;
using DimValues = std::map<std::string, int64_t>;

// A float passes if it is within either bound. The two zeros are one ulp apart, and NaN matches
// only NaN. Other types must be equal.
struct Tolerance {
  uint64_t ulps = 0;
  double absolute = 0;
};

// For sums of numbers near 1, which may be reordered.
inline constexpr Tolerance kReordered = {.ulps = 64, .absolute = 1e-4};

// Empty if they agree.
std::string FirstDifference(const reference::Array& actual, const reference::Array& expected,
                            Tolerance tolerance);

// Floats in [-1, 1) and integers in [0, 3). The same arguments give the same elements.
reference::Array RandomArray(ir::DType dtype, const std::vector<int64_t>& dims, uint32_t seed);

class CompiledModel {
 public:
  // `text` is as for ParsedModel.
  explicit CompiledModel(const std::string& text, const CompileOptions& options = {});

  const proto::Program& program() const { return artifact_.program; }
  std::vector<std::string> KernelKinds() const;
  // Of the only kernel.
  std::vector<std::string> VersionNames() const;
  std::string VersionAt(const DimValues& dims) const;
  // The same from a real call, in which the device has a say.
  std::string VersionThatRuns(const DimValues& dims);
  CallPreview Preview(const DimValues& dims) const;

  // The level of the code that the runtime chooses.
  std::string LoadedLevel() const;

  Arrays RandomInputs(const DimValues& dims);
  absl::StatusOr<Arrays> Run(const Arrays& inputs, const RunOptions& options = {},
                             const LoadOptions& load = {.threads = 1});

  // Vulkan lets a device do so. ExpectAgrees then takes each denormal as 0.
  bool MayFlushDenormals() const;

  // Runs each version whose guard holds, on a CPU with guard pages on either side. There is one
  // tolerance for all outputs, or one for each.
  void ExpectAgrees(Arrays inputs, const std::vector<Tolerance>& tolerances = {{}});
  void ExpectAgreesAt(const DimValues& dims, Tolerance tolerance = {});
  // The call fails in each version, with a message that contains `cause`.
  void ExpectFails(const Arrays& inputs, const std::string& cause);

 private:
  std::vector<const proto::Kernel*> Kernels() const;
  uint32_t MostVersions() const;
  std::vector<GuardPages> Guards() const;

  ParsedModel original_;
  proto::Artifact artifact_;
  std::string file_;
  std::map<std::pair<int, GuardPages>, std::unique_ptr<Model>> loaded_;
};

struct TestedTarget {
  std::string name;   // A CPU level, or another target
  int64_t lanes = 0;  // Of a vector, or of a warp
  std::string device = "cpu";
};

std::vector<TestedTarget> GpuTargets();

inline void PrintTo(const TestedTarget& target, std::ostream* out) { *out << target.name; }

// Runs once for each accelerator and each CPU level, and skips the levels whose code the back end
// cannot run, even with the stand-ins of stand_ins.h.
class KernelTest : public ::testing::TestWithParam<TestedTarget> {
 protected:
  void SetUp() override;

  static bool OnAccelerator() { return GetParam().device != "cpu"; }
  static CompileOptions Options();
  // The only kernel has the version of that name. On the scratchpad, its tiles' size follows.
  static void ExpectVersion(const CompiledModel& model, const std::string& on_cpu,
                            const std::string& on_gpu, const std::string& on_scratchpad);
  // 0, 1, the vector width with its neighbours, and `prime`.
  static std::vector<int64_t> Sizes(int64_t prime);
};

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_CODEGEN_COMPILED_MODEL_H_
