// Turns the kernels of one model into versions, and into one piece of code, for any back end.
#ifndef PLIANT_COMPILER_CODEGEN_GENERATOR_H_
#define PLIANT_COMPILER_CODEGEN_GENERATOR_H_

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "compiler/codegen/back_end.h"

namespace pliant::codegen {

class Generator {
 public:
  // Unless it may `specialize`, each fusion has only its general version.
  Generator(mlir::MLIRContext& context, std::unique_ptr<BackEnd> back_end, bool specialize = true,
            Dump dump = {});

  const BackEnd& back_end() const { return *back_end_; }
  const Target& target() const { return back_end_->target(); }
  const DeviceSymbols& device_symbols() const { return device_; }
  const std::vector<std::string>& mistakes() const { return module_.mistakes; }

  // The versions of a fusion or a library op, the last one unconditional, or why there are none.
  // `facts` holds wherever it runs, and outlives the generator's last use. The list is empty once
  // the model has passed a limit, which Finish then reports.
  absl::StatusOr<std::vector<Version>> Generate(mlir::Operation* op, const fusion::Proof& proof,
                                                const shape::ConstraintGraph& facts,
                                                const DeferredSizes* deferred = nullptr);
  // The same for an append or a scatter whose result has the memory of its input.
  absl::StatusOr<std::vector<Version>> GenerateInPlace(mlir::Operation* op,
                                                       const shape::ConstraintGraph& facts);

  // Compiles all that was generated. Call it once, last.
  absl::StatusOr<proto::Code> Finish();

 private:
  absl::StatusOr<std::vector<Version>> GenerateAlone(mlir::Operation* op,
                                                     const shape::ConstraintGraph& facts,
                                                     const DeferredSizes* deferred,
                                                     llvm::ArrayRef<Schedule> schedules);
  void CheckLimits(mlir::Operation* last);

  std::unique_ptr<BackEnd> back_end_;
  std::vector<Schedule> schedules_;
  bool specialize_;
  Dump dump_;
  KernelModule module_;
  DeviceSymbols device_;
  int64_t steps_ = 0;
  absl::Status status_;
  // Equal fusions get the same versions. The flags say which of their operands are packed, and
  // if there is a library, which are weights.
  RegionSet fusions_;
  std::map<std::tuple<size_t, ir::FusionKind, std::vector<bool>, const shape::ConstraintGraph*>,
           absl::StatusOr<std::vector<Version>>>
      generated_;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_GENERATOR_H_
