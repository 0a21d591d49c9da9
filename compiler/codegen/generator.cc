#include "compiler/codegen/generator.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/versions.h"
#include "compiler/limits.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/status.h"

namespace pliant::codegen {
namespace {

// A fusion outside the model, with the operands of `op` and a copy of it.
mlir::OwningOpRef<ir::FusionOp> FusionOfOne(mlir::Operation* op) {
  mlir::OpBuilder builder(op->getContext());
  auto fusion = ir::FusionOp::create(builder, op->getLoc(), op->getResultTypes(),
                                     ir::FusionKind::kLoop, op->getOperands());
  mlir::Block* body = builder.createBlock(&fusion.getBodyRegion());
  mlir::Operation* copy = builder.clone(*op);
  for (mlir::OpOperand& operand : copy->getOpOperands()) {
    operand.set(body->addArgument(operand.get().getType(), op->getLoc()));
  }
  ir::YieldOp::create(builder, op->getLoc(), copy->getResults());
  return fusion;
}

}  // namespace

void Describe(const Target& target, proto::Code& code) {
  code.set_target(target.name);
  code.set_level(target.level);
  code.set_architecture(target.architecture);
  code.set_abi_version(target.abi_version);
  code.clear_features();
  for (llvm::StringRef feature : llvm::split(target.features, ',')) {
    if (!feature.empty()) code.add_features(feature.str());
  }
}

Generator::Generator(mlir::MLIRContext& context, std::unique_ptr<BackEnd> back_end, bool specialize,
                     Dump dump)
    : back_end_(std::move(back_end)),
      schedules_(back_end_->Schedules()),
      specialize_(specialize),
      dump_(std::move(dump)),
      module_(context, *back_end_) {
  if (back_end_->library) schedules_.insert(schedules_.begin(), back_end_->library);
  if (target().memory.is_the_hosts) return;
  const auto symbol = [&](const char* name) {
    return ir::ExprsOf(&context).Fresh(shape::SymbolKind::kDim, name);
  };
  device_ = {symbol("device_units"), symbol("device_scratch"), symbol("device_matmul")};
  for (const std::string& name : target().abilities) device_.abilities[name] = symbol(name.c_str());
}

// Its general version may be far slower than the others, so these are always there.
absl::StatusOr<std::vector<Version>> Generator::GenerateAlone(mlir::Operation* op,
                                                              const shape::ConstraintGraph& facts,
                                                              const DeferredSizes* deferred,
                                                              llvm::ArrayRef<Schedule> schedules) {
  ir::Indexing indexing(facts);
  const mlir::OwningOpRef<ir::FusionOp> alone = FusionOfOne(op);
  auto versions =
      BuildVersions({*alone, op, fusion::Proof(), indexing, target(), device_, deferred}, schedules,
                    /*specialize=*/true, module_);
  CheckLimits(op);
  return versions;
}

absl::StatusOr<std::vector<Version>> Generator::GenerateInPlace(
    mlir::Operation* op, const shape::ConstraintGraph& facts) {
  return GenerateAlone(op, facts, nullptr, back_end_->InPlaceSchedules());
}

absl::StatusOr<std::vector<Version>> Generator::Generate(mlir::Operation* op,
                                                         const fusion::Proof& proof,
                                                         const shape::ConstraintGraph& facts,
                                                         const DeferredSizes* deferred) {
  if (!status_.ok()) return std::vector<Version>();
  auto fusion = mlir::dyn_cast<ir::FusionOp>(op);
  if (!fusion) return GenerateAlone(op, facts, deferred, schedules_);
  const auto build = [&] {
    ir::Indexing indexing(facts);
    const int64_t before = shape::StepsTaken(facts.context());
    auto versions = BuildVersions({fusion, nullptr, proof, indexing, target(), device_, deferred},
                                  schedules_, specialize_, module_);
    steps_ += shape::StepsTaken(facts.context()) - before;
    CheckLimits(op);
    return versions;
  };
  if (deferred != nullptr) return build();
  std::vector<bool> flags;
  for (mlir::Value operand : fusion.getInputs())
    flags.insert(flags.end(), {IsPacked(operand), back_end_->library && IsWeight(operand)});
  const size_t body = fusions_.Insert(fusion.getBodyRegion()).first;
  const auto [entry, is_new] = generated_.try_emplace({body, fusion.getKind(), flags, &facts});
  if (is_new) entry->second = build();
  return entry->second;
}

// Keeps a small model from asking for unbounded code.
void Generator::CheckLimits(mlir::Operation* last) {
  const bool too_long = module_.exported_ops > kMaxGeneratedOps;
  if (!too_long && steps_ <= kCodegenSteps) return;
  status_ = absl::ResourceExhaustedError(absl::StrCat(
      "the model's kernels take more than ", too_long ? kMaxGeneratedOps : kCodegenSteps,
      too_long ? " operations" : " steps of work on shapes", ", the most that Pliant allows, by ",
      ir::OriginOf(last), "; fix some dims with --dim, or split the model in parts"));
}

absl::StatusOr<proto::Code> Generator::Finish() {
  PLIANT_RETURN_IF_ERROR(status_);
  proto::Code code;
  Describe(target(), code);
  for (const std::string& function : module_.exported) code.add_functions(function);
  PLIANT_RETURN_IF_ERROR(back_end_->Finish(module_, dump_, code));
  return code;
}

}  // namespace pliant::codegen
