#include "compiler/codegen/cpu/generator.h"

#include <map>
#include <utility>
#include <vector>

#include "compiler/codegen/cpu/object_code.h"
#include "compiler/codegen/cpu/variants.h"
#include "compiler/codegen/generation_limits.h"
#include "llvm/ADT/StringExtras.h"
#include "ral/kernel_abi.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::cpu {
namespace {

using shape::ConstraintGraph;
using shape::Expr;

class CpuGenerator : public Generator {
 public:
  CpuGenerator(mlir::MLIRContext& context, const Target& target, GeneratorOptions options)
      : options_(std::move(options)), module_(context, target) {}

  absl::StatusOr<std::vector<Version>> Generate(ir::FusionOp fusion,
                                                const ConstraintGraph& facts) override {
    const size_t body = fusions_.Insert(fusion.getBodyRegion()).first;
    std::vector<bool> packed;
    for (mlir::Value operand : fusion.getInputs()) packed.push_back(IsPacked(operand));
    std::vector<Version>& versions = generated_[{body, fusion.getKind(), packed, &facts}];
    if (!versions.empty() || !status_.ok()) return versions;
    const int64_t before = shape::StepsTaken(facts.context());
    versions = GenerateVersions(fusion, facts);
    steps_ += shape::StepsTaken(facts.context()) - before;
    status_ = CheckGenerationLimits(module_.exported_ops, steps_, fusion);
    return versions;
  }

  absl::StatusOr<proto::Code> Finish() override {
    PLIANT_RETURN_IF_ERROR(status_);
    // Code that uses fewer extensions than it might runs on more CPUs.
    const Target& target = module_.target.stand_in != nullptr
                               ? *module_.target.stand_in(*module_.op)
                               : LeastLevelWith(module_.target, module_.builder.needs());
    proto::Code code;
    PLIANT_ASSIGN_OR_RETURN(*code.mutable_object(), CompileToObject(*module_.op, target, options_));
    code.set_target("cpu");
    code.set_level(target.level);
    code.set_architecture(target.architecture);
    for (llvm::StringRef feature : llvm::split(target.features, ',')) {
      code.add_features(feature.str());
    }
    code.set_abi_version(PLIANT_KERNEL_ABI_VERSION);
    for (const std::string& function : module_.exported) code.add_functions(function);
    return code;
  }

 private:
  // A variant that the facts rule out is dropped, and one that they decide on is the last.
  std::vector<Version> GenerateVersions(ir::FusionOp fusion, const ConstraintGraph& facts) {
    std::vector<Variant> variants = VariantsOf(fusion, facts, module_.target);
    if (!options_.versions) return {Build(variants.back(), fusion, facts)};
    std::vector<Version> versions;
    for (Variant& variant : variants) {
      Expr applies = facts.context().Constant(1);
      for (Expr condition : {variant.guard, variant.preference}) {
        if (condition) applies = shape::And(applies, condition);
      }
      if (facts.Refutes(applies)) continue;
      if (!facts.Proves(applies)) {
        versions.push_back(Build(variant, fusion, facts));
        continue;
      }
      variant.guard = variant.preference = {};
      Wishes wishes;
      Version general = Build(variant, fusion, facts, &wishes);
      for (const Variant& special : GrantWishes(variant, wishes, fusion, facts)) {
        versions.push_back(Build(special, fusion, facts));
      }
      versions.push_back(std::move(general));
      break;
    }
    return versions;
  }

  Version Build(const Variant& variant, ir::FusionOp fusion, ConstraintGraph facts,
                Wishes* wishes = nullptr) {
    const auto simplified = [&](Expr condition) {
      return condition ? facts.Simplify(condition) : facts.context().Constant(1);
    };
    Version version = {.name = variant.name,
                       .guard = simplified(variant.guard),
                       .preference = simplified(variant.preference)};
    facts.Require(version.guard, variant.name).IgnoreError();
    VersionBuilder builder(module_, fusion, facts);
    variant.schedule(builder);
    if (wishes != nullptr) *wishes = builder.wishes();
    version.workspace_bytes = builder.workspace().bytes();
    version.launches = std::move(builder.launches());
    return version;
  }

  GeneratorOptions options_;
  KernelModule module_;
  RegionSet fusions_;
  int64_t steps_ = 0;
  absl::Status status_;
  std::map<std::tuple<size_t, ir::FusionKind, std::vector<bool>, const ConstraintGraph*>,
           std::vector<Version>>
      generated_;
};

}  // namespace

std::unique_ptr<Generator> CreateGenerator(mlir::MLIRContext& context, const Target& target,
                                           const GeneratorOptions& options) {
  return std::make_unique<CpuGenerator>(context, target, options);
}

}  // namespace pliant::codegen::cpu
