#include "compiler/codegen/scratchpad/back_end.h"

#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/codegen/elements/paired_math.h"
#include "compiler/codegen/llvm_module.h"
#include "compiler/codegen/scratchpad/lowering/steps.h"
#include "compiler/codegen/scratchpad/schedules.h"
#include "compiler/transforms/passes.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassRegistry.h"
#include "ral/scratchpad/instructions.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::scratchpad {
namespace {

using ral::scratchpad::Chip;

struct Step {
  const char* name;
  absl::Status (*run)(Function kernel, const Chip& chip);
};

template <void (*kRewrite)(Function)>
absl::Status Always(Function kernel, const Chip& /*chip*/) {
  kRewrite(kernel);
  return absl::OkStatus();
}

constexpr Step kSteps[] = {
    {"sp-vectorize", [](Function kernel, const Chip& /*chip*/) { return Vectorize(kernel); }},
    {"sp-double-buffer", Always<DoubleBuffer>},
    {"sp-insert-waits", Always<InsertWaits>},
    {"sp-assign-addresses", AssignAddresses}};

// The compiler takes the text instead.
constexpr Step kPrint = {"sp-flatten", [](Function kernel, const Chip& /*chip*/) {
                           const absl::StatusOr<std::string> text = Flatten(kernel);
                           llvm::outs() << text.value_or("");
                           return text.status();
                         }};

absl::Status Verify(Function kernel) {
  return mlir::succeeded(mlir::verify(kernel)) ? absl::OkStatus()
                                               : CompilerBug("a kernel's tiles are malformed");
}

absl::Status Run(const Step& step, Function kernel, const Chip& chip) {
  PLIANT_RETURN_IF_ERROR(step.run(kernel, chip));
  return Verify(kernel);
}

std::vector<Function> KernelsOf(mlir::ModuleOp module) {
  std::vector<Function> kernels;
  llvm::copy_if(module.getOps<Function>(), std::back_inserter(kernels), [](Function function) {
    return !function.isExternal() && function.getLinkage() == mlir::LLVM::Linkage::External;
  });
  return kernels;
}

// Leaves out the math functions that no kernel calls.
void ShowUsed(const Dump& dump, const std::string& step, mlir::ModuleOp module) {
  if (!dump) return;
  for (Function function : llvm::make_early_inc_range(module.getOps<Function>())) {
    if (function.getLinkage() != mlir::LLVM::Linkage::External &&
        function.symbolKnownUseEmpty(module))
      function.erase();
  }
  Show(dump, step + ".mlir", module);
}

// For pliant-opt, on the default chip.
class StepPass : public mlir::PassWrapper<StepPass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StepPass)

  explicit StepPass(const Step& step) : step_(step) {}

  llvm::StringRef getArgument() const override { return step_.name; }
  llvm::StringRef getDescription() const override {
    return "One step in lowering for the scratchpad";
  }
  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    RegisterKernelDialects(registry);
  }

  void runOnOperation() override {
    for (Function kernel : KernelsOf(getOperation())) {
      const absl::Status status = step_.run(kernel, Chip());
      if (status.ok()) continue;
      kernel.emitError(std::string(status.message()));
      signalPassFailure();
    }
  }

 private:
  Step step_;
};

class ScratchpadBackEnd : public BackEnd {
 public:
  explicit ScratchpadBackEnd(const Chip& chip)
      : chip_(chip),
        target_({.name = "scratchpad",
                 .level = "simulated-scratchpad",
                 .architecture = ral::scratchpad::kArchitecture,
                 .features = absl::StrJoin(chip.Settings(), ","),
                 .abi_version = ral::scratchpad::kAbiVersion,
                 .has_settings = true,
                 .memory = {.is_the_hosts = false},
                 .has_slow_f64 = true}) {}

  const Target& target() const override { return target_; }
  void AddPasses(Passes& passes) const override {
    passes.push_back(transforms::AsPass(transforms::RelaxArithmetic));
    passes.push_back(transforms::AsPass(transforms::OrientWeights));
  }
  std::vector<Schedule> Schedules() override { return scratchpad::Schedules(chip_); }

  void Begin(Builder& b) const override {
    b.I64().getContext()->loadDialect<ScratchpadDialect>();
    DefinePairedMath(b);
  }

  // Only lowering tells whether the chip has the instructions and the room, so this lowers a copy.
  absl::Status Check(const EntryPoint& entry) const override {
    const mlir::OwningOpRef<Function> copy =
        mlir::cast<Function>(mlir::OpBuilder(entry.body).clone(*entry.body));
    PLIANT_RETURN_IF_ERROR(Verify(*copy));
    for (const Step& step : kSteps) PLIANT_RETURN_IF_ERROR(Run(step, *copy, chip_));
    return Flatten(*copy).status();
  }

  void Export(Builder& /*b*/, const EntryPoint& entry) const override {
    auto kernel = mlir::cast<Function>(entry.body);
    kernel.setName(entry.name);
    kernel.setLinkage(mlir::LLVM::Linkage::External);
  }

  absl::Status Finish(KernelModule& module, const Dump& dump, proto::Code& code) override {
    const std::vector<Function> kernels = KernelsOf(*module.op);
    ShowUsed(dump, "sp-tiles", *module.op);
    for (const Step& step : kSteps) {
      for (const Function kernel : kernels) PLIANT_RETURN_IF_ERROR(Run(step, kernel, chip_));
      ShowUsed(dump, step.name, *module.op);
    }
    for (const Function kernel : kernels) {
      PLIANT_ASSIGN_OR_RETURN(const std::string text, Flatten(kernel));
      code.mutable_object()->append(text);
    }
    if (dump) dump("sp-flatten.txt", code.object());
    return absl::OkStatus();
  }

 private:
  Chip chip_;
  Target target_;
};

}  // namespace

absl::StatusOr<BackEnds> CreateBackEnd(const CompileOptions& options) {
  PLIANT_ASSIGN_OR_RETURN(const Chip chip, Chip::From(SettingsOf(options)));
  BackEnds back_ends;
  back_ends.push_back(std::make_unique<ScratchpadBackEnd>(chip));
  return back_ends;
}

void RegisterIr(mlir::DialectRegistry& registry) {
  registry.insert<ScratchpadDialect>();
  for (const Step& step : llvm::concat<const Step>(kSteps, llvm::ArrayRef(kPrint)))
    mlir::registerPass([step] { return std::make_unique<StepPass>(step); });
}

}  // namespace pliant::codegen::scratchpad
