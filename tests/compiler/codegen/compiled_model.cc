#include "tests/compiler/codegen/compiled_model.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/codegen/cpu/levels.h"
#include "compiler/pipeline.h"
#include "compiler/reference/interpreter.h"
#include "gmock/gmock.h"
#include "ral/driver.h"
#include "ral/gpu_kernel_abi.h"
#include "shape_analysis/status.h"
#include "tests/compiler/codegen/stand_ins.h"
#include "tests/compiler/plan/array_tensors.h"

namespace pliant {
namespace {

using codegen::cpu::Level;
using reference::Array;

absl::Status CheckRuns(const Level& target) {
  const std::vector<std::string> features = absl::StrSplit(target.features, ',');
  return ral::FindDriver("cpu")->check_supports(target.architecture, features);
}

std::vector<TestedTarget> TestedTargets() {
  std::vector<TestedTarget> targets = GpuTargets();
  targets.push_back({"scratchpad", 128, "scratchpad"});
  targets.push_back({"scratchpad_tiny", 16, "scratchpad:unified=128K,a=4K,b=2K,c=4K"});
  for (const Level& target : codegen::cpu::Levels()) {
    if (target.extends == nullptr) targets.push_back({target.level, target.lanes});
  }
  return targets;
}

proto::Artifact CompileText(const std::string& text, const CompileOptions& options) {
  ParsedModel parsed(text);
  return CompileWithStandIns(parsed.model(), options).value();
}

// Neighbouring floats have neighbouring ordinals.
uint64_t OrdinalAt(const Array& array, int64_t position) {
  uint64_t bits = 0;
  std::memcpy(&bits, array.bytes().data() + position * array.element_bytes(),
              array.element_bytes());
  const uint64_t sign = uint64_t{1} << (8 * array.element_bytes() - 1);
  return (bits & sign) != 0 ? sign - 1 - (bits ^ sign) : sign + bits;
}

bool FloatsAgree(const Array& actual, const Array& expected, int64_t i, Tolerance tolerance) {
  const double a = actual.FloatAt(i);
  const double b = expected.FloatAt(i);
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  if (std::isinf(a) || std::isinf(b)) return a == b;
  const uint64_t x = OrdinalAt(actual, i);
  const uint64_t y = OrdinalAt(expected, i);
  return std::max(x, y) - std::min(x, y) <= tolerance.ulps || std::abs(a - b) < tolerance.absolute;
}

// f16 is computed in f32, where its denormals are ordinary numbers.
void FlushDenormals(reference::Array& array) {
  if (!ir::IsFloat(array.dtype())) return;
  const double least = array.dtype() == ir::DType::kF64 ? DBL_MIN : FLT_MIN;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (std::abs(array.FloatAt(i)) < least) array.SetFloat(i, std::copysign(0, array.FloatAt(i)));
  }
}

}  // namespace

std::string FirstDifference(const Array& actual, const Array& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return "the types differ";
  }
  if (actual.bytes() == expected.bytes()) return "";
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (!ir::IsFloat(actual.dtype())) {
      if (actual.IntegerAt(i) == expected.IntegerAt(i)) continue;
      return absl::StrFormat("element %d is %d, not %d", i, actual.IntegerAt(i),
                             expected.IntegerAt(i));
    }
    if (FloatsAgree(actual, expected, i, tolerance)) continue;
    return absl::StrFormat("element %d is %.17g, not %.17g", i, actual.FloatAt(i),
                           expected.FloatAt(i));
  }
  return "";
}

Array RandomArray(ir::DType dtype, const std::vector<int64_t>& dims, uint32_t seed) {
  std::mt19937 random(seed);
  Array array(dtype, dims);
  for (int64_t i = 0; i < array.size(); ++i) {
    if (ir::IsFloat(dtype)) {
      array.SetFloat(i, static_cast<double>(random() >> 8) * 0x1p-23 - 1);
    } else {
      array.SetInteger(i, static_cast<int64_t>(random() % 3));
    }
  }
  return array;
}

CompiledModel::CompiledModel(const std::string& text, const CompileOptions& options)
    : original_(text),
      artifact_(CompileText(text, options)),
      file_(proto::Serialize(artifact_).value()) {}

std::vector<const proto::Kernel*> CompiledModel::Kernels() const {
  std::vector<const proto::Kernel*> kernels;
  for (const proto::Step& step : program().steps()) {
    if (step.has_kernel()) kernels.push_back(&step.kernel());
  }
  return kernels;
}

std::vector<std::string> CompiledModel::KernelKinds() const {
  std::vector<std::string> kinds;
  for (const proto::Kernel* kernel : Kernels()) kinds.push_back(kernel->kind());
  return kinds;
}

std::vector<std::string> CompiledModel::VersionNames() const {
  PLIANT_CHECK(Kernels().size() == 1);
  std::vector<std::string> names;
  for (const proto::Version& version : Kernels()[0]->versions()) names.push_back(version.name());
  return names;
}

uint32_t CompiledModel::MostVersions() const {
  int most = 1;
  for (const proto::Kernel* kernel : Kernels()) most = std::max(most, kernel->versions_size());
  return most;
}

std::vector<GuardPages> CompiledModel::Guards() const {
  if (program().has_device_symbols()) return {GuardPages::kOff};
  return {GuardPages::kAfter, GuardPages::kBefore};
}

std::string CompiledModel::VersionThatRuns(const DimValues& dims) {
  std::string version;
  const auto note = [&](const KernelProfile& kernel) { version = std::string(kernel.version); };
  EXPECT_TRUE(Run(RandomInputs(dims), {.profile = note}).ok());
  return version;
}

CallPreview CompiledModel::Preview(const DimValues& dims) const {
  return PreviewCall(proto::VerifiedFile::FromBytes(file_).value(), dims, /*threads=*/1).value();
}

std::string CompiledModel::VersionAt(const DimValues& dims) const {
  PLIANT_CHECK(Kernels().size() == 1);
  return Preview(dims).kernels[0].version.value_or("undecided");
}

std::string CompiledModel::LoadedLevel() const {
  return Model::LoadFromBytes(file_, {.threads = 1}).value()->code_level();
}

Arrays CompiledModel::RandomInputs(const DimValues& dims) {
  Arrays inputs;
  for (mlir::Value input : original_.model().getBody()->getArguments()) {
    std::vector<int64_t> sizes;
    for (shape::Expr dim : ir::DimsOf(input)) {
      const std::optional<int64_t> size = dim.constant();
      sizes.push_back(size ? *size : dims.at(dim.name()));
    }
    inputs.push_back(RandomArray(ir::DTypeOf(input), sizes, inputs.size()));
  }
  return inputs;
}

absl::StatusOr<Arrays> CompiledModel::Run(const Arrays& inputs, const RunOptions& options,
                                          const LoadOptions& load) {
  std::unique_ptr<Model>& model = loaded_[{load.threads, load.guard_pages}];
  if (model == nullptr) {
    PLIANT_ASSIGN_OR_RETURN(model, Model::LoadFromBytes(file_, load));
  }
  std::vector<Tensor> tensors;
  PLIANT_RETURN_IF_ERROR(model->RunByPosition(ViewsOf(inputs), tensors, options));
  return ArraysOf(tensors);
}

bool CompiledModel::MayFlushDenormals() const { return program().code(0).target() == "vulkan"; }

void CompiledModel::ExpectAgrees(Arrays inputs, const std::vector<Tolerance>& tolerances) {
  if (MayFlushDenormals()) std::ranges::for_each(inputs, FlushDenormals);
  absl::StatusOr<Arrays> expected = reference::Run(original_.model(), inputs);
  ASSERT_TRUE(expected.ok()) << expected.status();
  if (MayFlushDenormals()) std::ranges::for_each(*expected, FlushDenormals);
  for (uint32_t version = 0; version < MostVersions(); ++version) {
    for (GuardPages guard : Guards()) {
      absl::StatusOr<Arrays> actual =
          Run(inputs, {.force_version = version}, {.threads = 1, .guard_pages = guard});
      ASSERT_TRUE(actual.ok()) << actual.status();
      if (MayFlushDenormals()) std::ranges::for_each(*actual, FlushDenormals);
      for (size_t i = 0; i < expected->size(); ++i) {
        EXPECT_EQ(FirstDifference(actual->at(i), (*expected)[i], tolerances[i % tolerances.size()]),
                  "")
            << "output " << program().outputs(static_cast<int>(i)).name() << ", version "
            << version;
      }
      if (::testing::Test::HasFailure()) return;
    }
  }
}

void CompiledModel::ExpectAgreesAt(const DimValues& dims, Tolerance tolerance) {
  SCOPED_TRACE(absl::StrJoin(dims, ", ", absl::PairFormatter(" = ")));
  ExpectAgrees(RandomInputs(dims), {tolerance});
}

void CompiledModel::ExpectFails(const Arrays& inputs, const std::string& cause) {
  for (uint32_t version = 0; version < MostVersions(); ++version) {
    for (GuardPages guard : Guards()) {
      EXPECT_THAT(Run(inputs, {.force_version = version}, {.threads = 1, .guard_pages = guard})
                      .status()
                      .ToString(),
                  ::testing::HasSubstr(cause));
    }
  }
}

std::vector<TestedTarget> GpuTargets() {
  return {{"cuda", PLIANT_GPU_WARP_THREADS, "cuda"},
          {"opencl", PLIANT_GPU_WARP_THREADS, "opencl"},
          {"vulkan", PLIANT_GPU_WARP_THREADS, "vulkan"}};
}

void KernelTest::SetUp() {
  if (OnAccelerator()) return;
  const Level& level = *codegen::cpu::FindLevel(GetParam().name).value();
  const absl::Status runs = CheckRuns(level);
  if (!runs.ok() && !NeedsStandIns(level)) GTEST_SKIP() << runs.message();
}

CompileOptions KernelTest::Options() {
  if (OnAccelerator()) return {.target = GetParam().device};
  return {.cpu_levels = {GetParam().name}};
}

void KernelTest::ExpectVersion(const CompiledModel& model, const std::string& on_cpu,
                               const std::string& on_gpu, const std::string& on_scratchpad) {
  if (GetParam().device.starts_with("scratchpad")) {
    EXPECT_THAT(model.VersionNames(),
                ::testing::Contains(::testing::StartsWith(on_scratchpad + ", tiles of ")));
  } else {
    EXPECT_THAT(model.VersionNames(), ::testing::Contains(OnAccelerator() ? on_gpu : on_cpu));
  }
}

std::vector<int64_t> KernelTest::Sizes(int64_t prime) {
  const int64_t lanes = GetParam().lanes;
  return {0, 1, lanes - 1, lanes, lanes + 1, prime};
}

INSTANTIATE_TEST_SUITE_P(Level, KernelTest, ::testing::ValuesIn(TestedTargets()),
                         [](const auto& info) {
                           return absl::StrReplaceAll(info.param.name, {{"-", "_"}});
                         });

}  // namespace pliant
