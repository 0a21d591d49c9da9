// Answers one question: this value, at this index, for the active lanes.
//
// It knows what an element is. The schedules, which own the loops, decide who computes it.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_EMITTER_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_EMITTER_H_

#include <vector>

#include "compiler/codegen/elements/coordinates.h"
#include "compiler/codegen/elements/storage.h"

namespace pliant::codegen {

class Emitter {
 public:
  // `buffers` are the fusion's operands and then its results. `fault` points to a PliantFault.
  Emitter(Coordinates& at, ir::FusionOp fusion, mlir::ValueRange buffers, mlir::Value fault);

  mlir::Value fault() const { return fault_; }

  // From now on `value` is read from `storage`, and stored there too.
  void Place(mlir::Value value, const Storage& storage);
  const Storage& StorageOf(mlir::Value value) const { return sources_.at(value); }
  // Where a result is written, for a schedule that reads it back.
  const Storage& DestinationOf(mlir::Value result) const {
    return destinations_.at(result).front();
  }

  // The element, from a register or from memory if it is there, and computed if not.
  mlir::Value Use(const ir::Element& element);
  // The address of the first lane's element, if all the lanes are active, and their elements lie
  // one after another in memory at a multiple of their total size. Otherwise null.
  mlir::Value AlignedVector(const ir::Element& element);
  // Computes it even if it has a place. A reduction becomes a loop in each lane.
  mlir::Value Compute(const ir::Element& element);
  // Writes it to its place, and to the results that it is. `run` is as for Storage::Store.
  void Store(const ir::Element& element, mlir::ValueRange run);
  // Computes and stores a whole line of `scan`, along which the variable `step` moves `index`.
  void StoreScan(ir::ScanOp scan, const ir::Index& index, shape::Expr step);

  // Prefetches from each operand and result that has `count` elements, at `position`, which may be
  // past its end.
  void Prefetch(shape::Expr count, mlir::Value position);

 private:
  mlir::Value UseOperand(mlir::OpOperand& operand, const ir::Index& index);
  mlir::Value ComputeMap(ir::MapOp map, const ir::Index& index);
  mlir::Value ComputeNibble(ir::NibblesOp nibbles, const ir::Index& index);
  mlir::Value ComputeGather(ir::GatherOp gather, const ir::Index& index);
  mlir::Value ComputeReduce(ir::ReduceOp reduce, const ir::Index& index);
  bool IsAlignedRun(shape::Expr offset, int64_t element_bytes) const;
  // Whether each element of `value` is one that lies in memory.
  bool IsLoad(mlir::Value value) const;
  // `operand`'s element where its position on `axes` is in bounds, else `otherwise`.
  mlir::Value UseIfInBounds(mlir::OpOperand& operand, const ir::Index& index,
                            llvm::ArrayRef<int64_t> axes, mlir::Value otherwise);
  // Runs `then` for the lanes in which `condition` holds, if there are any.
  mlir::Value Where(mlir::Value condition, llvm::function_ref<mlir::Value()> then,
                    mlir::Value otherwise);
  mlir::Value AmongActive(mlir::Value condition);
  void ReportIf(mlir::Value bad, mlir::Operation* site, mlir::Value value, mlir::Value limit);
  void WishNoBroadcast(ir::BroadcastOp broadcast, const ir::Index& index);

  Coordinates& at_;
  Builder& b_;
  std::vector<mlir::Operation*> fault_sites_;
  mlir::Value fault_;
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> buffers_;  // Each tensor, and its address
  llvm::DenseMap<mlir::Value, Storage> sources_;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Storage, 1>> destinations_;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_EMITTER_H_
