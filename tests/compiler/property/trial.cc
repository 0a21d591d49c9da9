// Each build runs at every shape of the trial, in its preferred versions and then in each version
// whose guard holds. The first runner must give what the interpreter gives, and the others the same
// bits as the first. A shape that the interpreter refuses must be refused too.
//
// Inputs are small integers and quarters, so many results are exact in any order of arithmetic.
// Those must be equal, and only they reach comparisons, casts to integers, ArgMax and TopK. The
// tolerance of any other result is the bound that the generator has tracked on its rounding error.
#include "tests/compiler/property/trial.h"

#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/codegen/cpu/levels.h"
#include "compiler/onnx/import.h"
#include "compiler/pipeline.h"
#include "compiler/reference/interpreter.h"
#include "compiler/transforms/passes.h"
#include "proto/atomic_write.h"
#include "runtime/model.h"
#include "shape_analysis/status.h"
#include "tests/compiler/codegen/stand_ins.h"
#include "tests/compiler/plan/array_tensors.h"
#include "tests/compiler/property/generator.h"
#include "tests/compiler/property/graph_builder.h"

namespace pliant::property {
namespace {

using reference::Array;
using Arrays = std::vector<Array>;
using Outputs = absl::StatusOr<Arrays>;

// Guard pages catch a wrong address, and only a shared arena shows a wrong lifetime.
const struct {
  LoadOptions options;
  const char* name;
} kRunners[] = {
    {{.threads = 1, .guard_pages = GuardPages::kAfter}, "1 thread, guard pages after"},
    {{.threads = 2, .guard_pages = GuardPages::kBefore}, "2 threads, guard pages before"},
    {{.threads = 2, .guard_pages = GuardPages::kOff}, "2 threads, one arena"},
};

template <typename... Parts>
absl::Status Fault(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

std::vector<std::string> HostLevels(bool with_stand_ins) {
  std::vector<std::string> levels;
  for (const codegen::cpu::Level& target : codegen::cpu::Levels()) {
    if (target.RunsHere() || (with_stand_ins && NeedsStandIns(target)))
      levels.emplace_back(target.level);
  }
  return levels;
}

Arrays InputsOf(const Trial& trial, const onnx_schema::ModelProto& model, const Sizes& sizes) {
  Arrays arrays;
  for (const auto& declared : model.graph().input()) {
    const auto input = llvm::find_if(
        trial.graph.inputs, [&](const Value& value) { return value.name == declared.name(); });
    Ints dims;
    for (const Dim& dim : input->dims) dims.push_back(Evaluate(dim, sizes));
    Random random(trial.seed * 1009 + Evaluate(Product(input->dims), sizes) * 31 +
                  (input - trial.graph.inputs.begin()));
    arrays.push_back(RandomArray(*input, dims, random));
  }
  return arrays;
}

Outputs Call(const Model& model, const Arrays& inputs, const RunOptions& options) {
  std::vector<Tensor> tensors;
  PLIANT_RETURN_IF_ERROR(model.RunByPosition(ViewsOf(inputs), tensors, options));
  return ArraysOf(tensors);
}

void SetItemCosts(google::protobuf::RepeatedPtrField<proto::Step>& steps, uint32_t cost) {
  for (proto::Step& step : steps) {
    if (step.has_branch()) {
      SetItemCosts(*step.mutable_branch()->mutable_then_steps(), cost);
      SetItemCosts(*step.mutable_branch()->mutable_else_steps(), cost);
    } else if (step.has_loop()) {
      SetItemCosts(*step.mutable_loop()->mutable_steps(), cost);
    } else if (step.has_kernel()) {
      for (proto::Version& version : *step.mutable_kernel()->mutable_versions()) {
        for (proto::Launch& launch : *version.mutable_launches()) launch.set_item_cost(cost);
      }
    }
  }
}

// Shapes that are quick to interpret are too small for the runtime to use a second thread.
void MakeEveryLaunchWorthSharing(proto::Program& program) {
  constexpr int64_t kManyCycles = 1 << 20;
  SetItemCosts(*program.mutable_steps(), program.exprs_size());
  program.add_exprs()->set_constant(kManyCycles);
}

// Those of the trial's ranges whose dims the model still has.
std::vector<DimRange> RangesOf(const Trial& trial, const onnx_schema::ModelProto& model) {
  std::set<std::string> names;
  for (const auto& input : model.graph().input()) {
    for (const auto& dim : input.type().tensor_type().shape().dim()) names.insert(dim.dim_param());
  }
  std::vector<DimRange> ranges = trial.ranges;
  std::erase_if(ranges, [&](const DimRange& range) { return !names.contains(range.name); });
  return ranges;
}

std::vector<DimRange> RandomRanges(const Graph& graph, uint64_t seed) {
  Random random(~seed);
  std::vector<DimRange> ranges;
  for (auto [id, symbol] : llvm::enumerate(graph.symbols)) {
    if (symbol.kind != Symbol::kFree || !random.OneIn(8)) continue;
    ranges.push_back({NameOf({1, {static_cast<int>(id)}}), random.Below(3),
                      random.Choose<int64_t>({7, 16, 48, 64, 512, 10000})});
  }
  return ranges;
}

absl::Status CompareArrays(const Value& output, const Array& expected, const Array& actual) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return Fault(output.name, " has the dims ", DimsToString(actual.dims()), ", not ",
                 DimsToString(expected.dims()), ", or the wrong type");
  }
  if (actual.bytes() == expected.bytes()) return absl::OkStatus();
  const bool is_float = ir::IsFloat(expected.dtype());
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double a = is_float ? actual.FloatAt(i) : actual.IntegerAt(i);
    const double e = is_float ? expected.FloatAt(i) : expected.IntegerAt(i);
    if (is_float ? a == e || std::abs(a - e) <= output.error || (std::isnan(a) && std::isnan(e))
                 : actual.IntegerAt(i) == expected.IntegerAt(i)) {
      continue;
    }
    return Fault(absl::StrFormat("element %d of %s %s is %.9g, not %.9g within %g", i, output.name,
                                 DimsToString(actual.dims()), a, e, output.error));
  }
  return absl::OkStatus();
}

// A bad index or a zero divisor need not be met if nothing reads the element that it spoils.
bool MayGoUnreported(const Graph& graph, const absl::Status& refusal) {
  const auto says = [&](const std::string& text) {
    return absl::StrContains(refusal.message(), text);
  };
  return (says("index") || says("by zero")) &&
         llvm::none_of(graph.outputs, [&](const Value& out) { return says("'" + out.name + "'"); });
}

// The generator does not know when a dim is always too small for the op that it gives it to.
bool FitsNoShape(const absl::Status& refusal) {
  constexpr const char* kCauses[] = {"from 0 elements", "has nothing to choose from", "by zero",
                                     "(TopK)", "has the index"};
  return absl::IsInvalidArgument(refusal) && llvm::any_of(kCauses, [&](const char* cause) {
           return absl::StrContains(refusal.message(), cause);
         });
}

absl::Status Compare(const Graph& graph, const Outputs& expected, const Outputs& actual) {
  if (!expected.ok()) {
    if (actual.ok() ? MayGoUnreported(graph, expected.status())
                    : absl::IsInvalidArgument(actual.status())) {
      return absl::OkStatus();
    }
    return Fault("the call gave ", actual.status().ToString(), ", but the interpreter says that ",
                 expected.status().message());
  }
  if (!actual.ok()) return Fault("only the compiled model refuses: ", actual.status().message());
  for (auto [output, e, a] : llvm::zip_equal(graph.outputs, *expected, *actual)) {
    PLIANT_RETURN_IF_ERROR(CompareArrays(output, e, a));
  }
  return absl::OkStatus();
}

bool AreIdentical(const Outputs& a, const Outputs& b) {
  if (!a.ok() || !b.ok()) return a.ok() == b.ok();
  return llvm::equal(*a, *b, [](const Array& x, const Array& y) {
    return x.dims() == y.dims() && x.bytes() == y.bytes();
  });
}

class Referee {
 public:
  Referee(const Trial& trial, Progress& progress, Counts& counts)
      : trial_(trial), progress_(progress), counts_(counts), onnx_(ToModel(trial.graph)) {}

  absl::Status Run() {
    PLIANT_RETURN_IF_ERROR(Interpret());
    if (!imported_) return absl::OkStatus();
    for (const Build& build : trial_.builds) {
      progress_ = {.build = progress_.build + 1};
      const mlir::OwningOpRef<mlir::ModuleOp> copy = imported_->clone();
      PLIANT_ASSIGN_OR_RETURN(proto::Artifact artifact,
                              CompileWithStandIns(ModelIn(*copy), {.target = build.target,
                                                                   .cpu_levels = {build.cpu},
                                                                   .fusion = build.fusion}));
      ++counts_["compiles for " +
                (build.target == "cpu" ? build.cpu : artifact.program.code(0).level())];
      for (const proto::Weight& weight : artifact.program.weights()) {
        if (weight.layout() != proto::Weight::PANELS_16) continue;
        ++counts_["packed weights of " + proto::DType_Name(weight.dtype())];
      }
      MakeEveryLaunchWorthSharing(artifact.program);
      PLIANT_RETURN_IF_ERROR(CheckArtifact(artifact));
    }
    counts_["nodes"] += onnx_.graph().node_size();
    return absl::OkStatus();
  }

  absl::Status Export(const std::filesystem::path& folder) {
    PLIANT_RETURN_IF_ERROR(Interpret());
    if (!imported_) return absl::OkStatus();
    std::filesystem::create_directories(folder);
    const auto write = [&](const std::string& name, const std::string& bytes) {
      return proto::WriteAtomically(folder / name, bytes);
    };
    for (auto [shape, inputs, outputs] : llvm::enumerate(inputs_, expected_)) {
      if (!outputs.ok()) continue;
      onnx_schema::GraphProto call;
      for (const Array& array : llvm::concat<const Array>(inputs, *outputs)) {
        *call.add_initializer() = ToTensor(array);
      }
      PLIANT_RETURN_IF_ERROR(write(absl::StrCat(shape, ".pb"), call.SerializeAsString()));
    }
    std::string tolerances;
    for (const Value& output : trial_.graph.outputs) {
      absl::StrAppendFormat(&tolerances, "%.17g\n", output.error);
    }
    PLIANT_RETURN_IF_ERROR(write("tolerances.txt", tolerances));
    return write("model.onnx", onnx_.SerializeAsString());
  }

 private:
  static ir::ModelOp ModelIn(mlir::ModuleOp module) {
    return *module.getOps<ir::ModelOp>().begin();
  }

  // Leaves `imported_` null if no shape fits the graph.
  absl::Status Interpret() {
    auto imported = onnx::Import(context_, onnx_, {.dims = RangesOf(trial_, onnx_)});
    if (FitsNoShape(imported.status())) {
      ++counts_["graphs that no shape fits"];
      return absl::OkStatus();
    }
    PLIANT_ASSIGN_OR_RETURN(imported_, std::move(imported));
    // Where 16-bit values are rounded is part of what the model means.
    const mlir::OwningOpRef<mlir::ModuleOp> widened = imported_->clone();
    const ir::ModelOp model = ModelIn(*widened);
    transforms::WidenHalves(model);
    for (const Sizes& sizes : trial_.shapes) {
      ++progress_.shape;
      inputs_.push_back(InputsOf(trial_, onnx_, sizes));
      const absl::Status& status =
          expected_.emplace_back(reference::Run(model, inputs_.back())).status();
      if (!status.ok() && !absl::IsInvalidArgument(status)) return status;
      ++counts_[status.ok() ? "shapes accepted" : "shapes refused"];
    }
    return absl::OkStatus();
  }

  absl::Status CheckArtifact(const proto::Artifact& artifact) {
    PLIANT_ASSIGN_OR_RETURN(const std::string bytes, proto::Serialize(artifact));
    std::vector<std::unique_ptr<Model>> models;
    for (const auto& runner : kRunners) {
      PLIANT_ASSIGN_OR_RETURN(models.emplace_back(), Model::LoadFromBytes(bytes, runner.options));
      if (artifact.program.has_device_symbols()) break;  // The runners differ only on the host.
    }
    for (progress_.shape = 0; progress_.shape < std::ssize(inputs_); ++progress_.shape) {
      // Once a number forces no version that was not forced before, no later one will.
      std::set<std::string> forced;
      size_t known = 0;
      progress_.version = -1;
      do {
        known = forced.size();
        PLIANT_RETURN_IF_ERROR(CheckCall(models, forced));
      } while (++progress_.version == 0 || forced.size() > known);
    }
    return absl::OkStatus();
  }

  absl::Status CheckCall(const std::vector<std::unique_ptr<Model>>& models,
                         std::set<std::string>& forced) {
    RunOptions options;
    if (progress_.version >= 0) options.force_version = progress_.version;
    RunOptions watched = options;
    watched.profile = [&](const KernelProfile& kernel) {
      ++counts_[absl::StrCat("kernel ", kernel.kind, ": ", kernel.version)];
      if (options.force_version) forced.insert(absl::StrCat(kernel.name, kernel.version));
    };
    progress_.runner = 0;
    const Arrays& inputs = inputs_[progress_.shape];
    const Outputs first = Call(*models.front(), inputs, watched);
    PLIANT_RETURN_IF_ERROR(Compare(trial_.graph, expected_[progress_.shape], first));
    for (const auto& model : llvm::drop_begin(models)) {
      ++progress_.runner;
      if (!AreIdentical(first, Call(*model, inputs, options))) {
        return Fault("the outputs differ from those with ", kRunners[0].name);
      }
    }
    counts_["runs"] += models.size();
    return absl::OkStatus();
  }

  const Trial& trial_;
  Progress& progress_;
  Counts& counts_;
  const onnx_schema::ModelProto onnx_;
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> imported_;
  std::vector<Arrays> inputs_;
  std::vector<Outputs> expected_;
};

}  // namespace

Trial RandomTrial(uint64_t seed, const std::string& target) {
  Trial trial = {seed, RandomGraph(seed, /*has_denormals=*/target != "vulkan")};
  trial.shapes = RandomSizes(trial.graph, seed);
  trial.ranges = RandomRanges(trial.graph, seed);
  const std::vector<std::string> levels =
      HostLevels(/*with_stand_ins=*/target == "cpu" && FavoursNarrowMatmuls(seed));
  for (size_t fusion = 0; fusion < std::size(kFusionNames); ++fusion) {
    trial.builds.push_back(
        {static_cast<FusionLevel>(fusion), levels[(seed + seed / 4 + fusion) % levels.size()]});
    trial.builds.back().target = target;
  }
  return trial;
}

absl::Status Run(const Trial& trial, Progress& progress, Counts& counts) {
  return Referee(trial, progress, counts).Run();
}

absl::Status Export(const Trial& trial, const std::filesystem::path& folder) {
  Progress progress;
  Counts counts;
  return Referee(trial, progress, counts).Export(folder);
}

std::string Describe(const Trial& trial, const Progress& progress) {
  std::string text = progress.shape < 0 ? "the import" : "the interpreter";
  if (progress.build >= 0) {
    const Build& build = trial.builds[progress.build];
    text = absl::StrCat("--fusion ", kFusionNames[static_cast<int>(build.fusion)], " --target ",
                        build.target, " --cpu ", build.cpu);
  }
  const onnx_schema::ModelProto model = ToModel(trial.graph);
  for (const DimRange& range : RangesOf(trial, model)) {
    absl::StrAppend(&text, " --dim ", range.name, "=", range.min, "..", range.max);
  }
  if (progress.shape < 0) return text;
  absl::StrAppend(&text, ", inputs");
  for (const Array& input : InputsOf(trial, model, trial.shapes[progress.shape])) {
    absl::StrAppend(&text, " ", DimsToString(input.dims()));
  }
  if (progress.build < 0) return text;
  return absl::StrCat(text, ", ",
                      progress.version < 0 ? "preferred versions"
                                           : absl::StrCat("forced version ", progress.version),
                      ", ", kRunners[progress.runner].name);
}

}  // namespace pliant::property
