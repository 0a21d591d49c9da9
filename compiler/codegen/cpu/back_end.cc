#include "compiler/codegen/cpu/back_end.h"

#include <set>

#include "compiler/codegen/cpu/object_code.h"
#include "compiler/codegen/cpu/schedules.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/precision/lower_precision.h"
#include "compiler/transforms/state/state.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::cpu {
namespace {

namespace LLVM = mlir::LLVM;

class CpuBackEnd : public BackEnd {
 public:
  CpuBackEnd(const Level& level, transforms::Lowering lowering)
      : level_(level), lowering_(lowering) {}

  const Target& target() const override { return level_; }

  void AddPasses(Passes& passes) const override {
    passes.push_back(transforms::AsPass(transforms::SinkTransposesThroughWindows));
    passes.push_back(transforms::AsPass(transforms::TabulateDiagonals));
    passes.push_back(transforms::AsPass(transforms::ReadCachesNarrow));
    passes.push_back(transforms::AsPass(transforms::RelaxArithmetic));
    passes.push_back(transforms::CreateLowerPrecisionPass(lowering_));
    passes.push_back(transforms::AsPass(transforms::PackWeights));
  }

  std::vector<Schedule> Schedules() override { return cpu::Schedules(); }

  void Begin(Builder& b) const override {
    b.set_narrows_to_bf16(level_.Has("avx512bf16"));
    b.set_has_scalef(level_.Has("avx512f"));
  }

  // Defines a PliantKernel of ral/kernel_abi.h.
  void Export(Builder& b, const EntryPoint& entry) const override {
    // Without a frame pointer LLVM does not align the vectors that it spills.
    mlir::cast<LLVM::LLVMFuncOp>(entry.body)
        .setFramePointerAttr(LLVM::FramePointerKindAttr::get(
            entry.body->getContext(), LLVM::framePointerKind::FramePointerKind::All));
    const mlir::Type pointer = b.Pointer();
    const mlir::Type status = b.IntType(32);
    b.Define(entry.name, Builder::Linkage::kExported,
             {pointer, pointer, b.I64(), b.I64(), pointer, pointer}, status,
             [&](mlir::ValueRange parameters) {
               Values arguments;
               for (int64_t i = 0; i < entry.buffers; ++i) {
                 arguments.push_back(b.Load(pointer, b.Address(parameters[0], pointer, i)));
               }
               llvm::append_range(arguments, parameters.drop_front());
               b.Call(entry.body_name, arguments);
               return b.Convert(b.Load(b.I64(), /*fault->site*/ parameters.back()), status);
             });
  }

  absl::Status Finish(KernelModule& module, const Dump& dump, proto::Code& code) override {
    // Code that uses fewer extensions than it might runs on more CPUs.
    const Level& level = level_.stand_in != nullptr
                             ? *level_.stand_in(*module.op)
                             : *LeastLevelWith(&level_, module.builder.needs());
    Describe(level, code);
    PLIANT_ASSIGN_OR_RETURN(*code.mutable_object(), CompileToObject(*module.op, level, dump));
    return absl::OkStatus();
  }

 private:
  const Level& level_;
  transforms::Lowering lowering_;
};

}  // namespace

BackEnds CreateBackEndsFor(llvm::ArrayRef<const Level*> levels, pliant::Precision precision) {
  // The levels share one model, and so one form of its weights.
  const transforms::Lowering lowering = {
      .precision = precision == pliant::Precision::kInt8   ? ir::Precision::kInt8
                   : precision == pliant::Precision::kBF16 ? ir::Precision::kBF16
                                                           : ir::Precision::kFull,
      .multiplies_bf16 = llvm::any_of(
          levels, [](const Level* level) { return level->Multiplies(ir::DType::kBF16); })};
  BackEnds back_ends;
  for (const Level* level : levels)
    back_ends.push_back(std::make_unique<CpuBackEnd>(*level, lowering));
  return back_ends;
}

absl::StatusOr<BackEnds> CreateBackEnds(const CompileOptions& options) {
  std::vector<std::string> names = options.cpu_levels;
  if (names.empty()) names.emplace_back();
  std::set<const Level*> levels;  // Their addresses are in the order of Levels().
  for (const std::string& name : names) {
    PLIANT_ASSIGN_OR_RETURN(const Level* level, FindLevel(name));
    levels.insert(level);
  }
  return CreateBackEndsFor(llvm::to_vector(levels), options.precision);
}

}  // namespace pliant::codegen::cpu
