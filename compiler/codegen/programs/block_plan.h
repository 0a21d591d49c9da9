// Decides which blocks of a user's kernel are kept in memory, where, and when they are computed.
//
// A block that is not kept has no loop of its own. Each loop that needs it computes its elements,
// as a fused kernel does. A softmax keeps two blocks, and has three loops:
//
//   x = load(...)        kept, and computed in the loop of the max
//   m = max(x)
//   e = exp(x - m)       kept, and computed in the loop of the sum
//   store(e / sum(e))
//
// A value of one element is no block here. It is computed where it stands, and stays in a register.
#ifndef PLIANT_COMPILER_CODEGEN_PROGRAMS_BLOCK_PLAN_H_
#define PLIANT_COMPILER_CODEGEN_PROGRAMS_BLOCK_PLAN_H_

#include <map>
#include <optional>

#include "ir/kernels/ops.h"

namespace pliant::codegen::programs {

namespace pk = ir::pk;

class BlockPlan {
 public:
  // `factor_type` says in which type the target wants the factors of a dot.
  BlockPlan(pk::KernelOp kernel, llvm::function_ref<ir::DType(pk::DotOp)> factor_type);

  // The memory that one program needs. Places are offsets in it, and are used again once free.
  int64_t bytes() const { return bytes_; }

  // A kept block is row-major. The result of a reduction or a dot has a place even as a scalar, and
  // a loop's arguments have those of its results.
  bool IsKept(mlir::Value value) const { return places_.contains(value); }
  int64_t PlaceOf(mlir::Value value) const { return places_.at(value); }

  // The kept blocks that the loop of `op` computes before its own work, in order. They are the op's
  // result if that is a map or a load, or any number of earlier blocks if it is a reduction.
  llvm::ArrayRef<mlir::Value> ComputedBy(mlir::Operation* op) const;

  // A place of its own for a factor of a dot that is not kept in the right type, and for the next
  // value of a carried block that cannot be written while the old one is still needed.
  struct Staging {
    int64_t place;
    ir::DType dtype;
  };
  std::optional<Staging> StagingOf(mlir::OpOperand& use) const;

 private:
  // The ops whose loops read a value, or those around them in the value's own region.
  struct Reach {
    mlir::Operation* first = nullptr;
    mlir::Operation* last = nullptr;
    bool repeated = false;    // Whether an element would be computed more than once
    bool rearranged = false;  // Whether a view is on the way
    int depth = 0;

    void Join(const Reach& other, mlir::Block& home);
  };

  void FindCheap(mlir::Operation* op);
  void Decide(mlir::Block& block);
  Reach ReachOf(mlir::Value value) const;
  bool MayComputeLater(mlir::Value value, const Reach& reach) const;

  void Place(mlir::Block& block, llvm::function_ref<ir::DType(pk::DotOp)> factor_type);
  void StageCarried(pk::YieldOp yield);
  bool Reads(mlir::Value value, mlir::Value carried, bool only_elsewhere) const;
  int64_t Take(mlir::Value like, ir::DType dtype, mlir::Operation* until);

  llvm::DenseMap<mlir::Value, int64_t> costs_;  // Of the blocks that are cheap to compute again
  llvm::DenseMap<mlir::Value, Reach> reaches_;
  llvm::DenseMap<mlir::Value, mlir::Operation*> writers_;  // Of what is kept
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<mlir::Value, 2>> computed_;
  llvm::DenseMap<mlir::Value, int64_t> places_;
  llvm::DenseMap<mlir::OpOperand*, Staging> stagings_;
  // Both hold a size and a place.
  std::multimap<int64_t, int64_t> free_;
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<std::pair<int64_t, int64_t>>> free_after_;
  int64_t bytes_ = 0;
};

}  // namespace pliant::codegen::programs

#endif  // PLIANT_COMPILER_CODEGEN_PROGRAMS_BLOCK_PLAN_H_
