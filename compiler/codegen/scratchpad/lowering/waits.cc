#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/scratchpad/lowering/steps.h"
#include "llvm/ADT/MapVector.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pliant::codegen::scratchpad {
namespace {

using mlir::Operation;
using mlir::Value;

// The slots and buffers on the chip that `work` uses, and whether it writes each.
llvm::SmallMapVector<Value, bool, 4> MemoryOf(Operation* work) {
  llvm::SmallMapVector<Value, bool, 4> uses;
  for (const Value operand : work->getOperands()) {
    auto view = operand.getDefiningOp<ViewOp>();
    if (view && BufferOf(view.getMemory())) uses[view.getMemory()] |= view == WrittenBy(work);
  }
  return uses;
}

class Waiter {
 public:
  explicit Waiter(Function kernel) {
    kernel.walk([&](Operation* op) {
      if (!IsWork(op)) return;
      for (const auto& [memory, writes] : MemoryOf(op))
        users_[BufferOf(memory)][QueueOf(op)] |= writes;
    });
  }

  // Only within a block is it known which queue had some memory last.
  void Visit(mlir::Block& block) {
    llvm::DenseMap<Value, Turn> turns;
    for (Operation& op : llvm::make_early_inc_range(block)) {
      if (IsWork(&op)) {
        for (const auto& [memory, writes] : MemoryOf(&op)) Take(&op, memory, writes, turns[memory]);
        continue;
      }
      op.walk([&](Operation* inner) {
        if (!IsWork(inner)) return;
        for (const auto& use : MemoryOf(inner)) turns.erase(use.first);
      });
      for (mlir::Region& region : op.getRegions())
        llvm::for_each(region, [&](mlir::Block& inner) { Visit(inner); });
    }
  }

 private:
  // Some uses by one queue, with none by another between them.
  struct Turn {
    SignalOp signal;  // It follows the latest.
    std::set<Queue> awaited;
  };

  void Take(Operation* work, Value memory, bool writes, Turn& turn) {
    const std::map<Queue, bool>& users = users_[BufferOf(memory)];
    if (users.size() == 1) return;
    const Queue queue = QueueOf(work);
    if (turn.signal && turn.signal.getQueue() == queue) {
      turn.signal.erase();
    } else {
      turn.awaited.clear();
    }
    mlir::OpBuilder builder(work);
    for (const auto& [other, other_writes] : users) {
      if (other != queue && (writes || other_writes) && turn.awaited.insert(other).second)
        WaitOp::create(builder, work->getLoc(), queue, other, memory);
    }
    builder.setInsertionPointAfter(work);
    turn.signal = SignalOp::create(builder, work->getLoc(), queue, memory);
  }

  llvm::DenseMap<Operation*, std::map<Queue, bool>>
      users_;  // Of each buffer, and whether each writes
};

}  // namespace

void DoubleBuffer(Function kernel) {
  kernel.walk([](BufferOp buffer) {
    if (buffer.getSlots() > 1 || !buffer->getParentOfType<mlir::scf::ForOp>() || !IsShared(buffer))
      return;
    buffer.setSlots(2);
    mlir::OpBuilder builder(buffer->getNextNode());
    auto slot = SlotOp::create(builder, buffer.getLoc(), buffer, /*number=*/nullptr);
    buffer.getResult().replaceAllUsesExcept(slot, slot);
  });
}

void InsertWaits(Function kernel) { Waiter(kernel).Visit(kernel.front()); }

}  // namespace pliant::codegen::scratchpad
