// Emits one program of a user's kernel, for any target that gives a team.
//
// Each access is checked where it stands in the kernel, before any of its elements is touched. The
// check tests the ends of the block if forms.h describes it, and each lane if that proves nothing.
#ifndef PLIANT_COMPILER_CODEGEN_PROGRAMS_PROGRAM_H_
#define PLIANT_COMPILER_CODEGEN_PROGRAMS_PROGRAM_H_

#include "compiler/codegen/back_end.h"
#include "compiler/codegen/programs/elements.h"
#include "compiler/codegen/programs/streams.h"

namespace pliant::codegen::programs {

// A launch, as a schedule is shown it.
struct Launched {
  // Absent if the kernel is something else.
  static std::optional<Launched> From(const Kernel& kernel);

  shape::Expr programs() const;
  // Roughly the vector instructions of one program. A loop counts for a fixed number of turns.
  int64_t Instructions(const Target& target) const;
  // The results that start as zeros.
  mlir::ValueRange fresh() const;

  pk::LaunchOp launch;  // Inside the kernel's fusion
  pk::KernelOp kernel;
};

class Program {
 public:
  // Emits what all programs share. `memory` has the bytes of `plan`.
  Program(Body& body, Team& team, const Launched& launched, const BlockPlan& plan,
          mlir::Value memory);

  // Emits the program that has `number` in the grid, whose first axis runs fastest.
  void Emit(mlir::Value number);
  // Whether no program so far has failed a check.
  mlir::Value IsSound() const { return frame_.IsSound(); }

 private:
  void Define(mlir::Value scalar, mlir::Value element);
  void EmitOps(mlir::Block& block);
  void EmitOp(mlir::Operation* op);
  void EmitScalar(mlir::Operation* op);

  void Check(const pk::Access& access);
  void EmitStore(pk::StoreOp store);
  void EmitReduce(ir::ReduceOp reduce);
  void EmitDot(pk::DotOp dot, int64_t place);
  void EmitIf(pk::IfOp branch);
  void EmitWhile(pk::WhileOp loop);

  // Puts the elements of a block at a place, as `dtype`.
  void Write(mlir::Value block, int64_t place, ir::DType dtype);
  // Writes the blocks among the operands of `op` to the places of `targets`. Returns the scalars.
  Values HandOver(mlir::Operation* op, mlir::ValueRange targets);
  // Defines the scalars among `values`.
  void Receive(mlir::ValueRange values, mlir::ValueRange scalars);

  Frame frame_;
  Streams streams_;
  Builder& b_;
  Team& team_;
  pk::KernelOp kernel_;
  mlir::Value fault_;
  llvm::DenseMap<mlir::Operation*, int64_t> sites_;
  Values lengths_;  // Of the arrays
  Values grid_;
  Values ids_;
};

}  // namespace pliant::codegen::programs

#endif  // PLIANT_COMPILER_CODEGEN_PROGRAMS_PROGRAM_H_
