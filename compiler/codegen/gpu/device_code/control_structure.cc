#include "compiler/codegen/gpu/device_code/control_structure.h"

#include <vector>

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/DomTreeUpdater.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace pliant::codegen::gpu {
namespace {

using llvm::BasicBlock;
using Branches = llvm::SmallPtrSet<const llvm::Instruction*, 8>;

// Returns the branches that leave a loop, which head no construct.
Branches StructureLoops(llvm::Function& function, Constructs& constructs) {
  struct Parts {
    BasicBlock *header, *latch, *leaving, *exit;
  };
  const llvm::DominatorTree dominators(function);
  const llvm::LoopInfo loops(dominators);
  std::vector<Parts> all;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder())
    all.push_back(
        {loop->getHeader(), loop->getLoopLatch(), loop->getExitingBlock(), loop->getExitBlock()});
  Branches breaks;
  for (const auto& [header, latch, leaving, exit] : all) {
    Construct& construct = constructs[header];
    if (latch == nullptr || leaving == nullptr) continue;
    breaks.insert(leaving->getTerminator());
    construct.merge = llvm::SplitBlockPredecessors(exit, {leaving}, "");
    construct.latch = llvm::SplitBlockPredecessors(header, {latch}, "");
    // The header of a loop cannot also head a branch.
    header->splitBasicBlock(header->getFirstNonPHIIt());
  }
  return breaks;
}

}  // namespace

Constructs Structure(llvm::Function& function) {
  Constructs constructs;
  const Branches breaks = StructureLoops(function, constructs);
  llvm::DominatorTree dominators(function);
  llvm::DomTreeUpdater updater(dominators, llvm::DomTreeUpdater::UpdateStrategy::Eager);
  const llvm::PostDominatorTree joins(function);
  // An inner branch takes its paths out of a shared block before the outer one does.
  for (BasicBlock* header : llvm::to_vector(llvm::post_order(&function))) {
    const llvm::Instruction* branch = header->getTerminator();
    if (branch->getNumSuccessors() < 2 || breaks.contains(branch)) continue;
    Construct& construct = constructs[header];
    BasicBlock* join = joins[header]->getIDom()->getBlock();
    if (join == nullptr) continue;
    llvm::SmallSetVector<BasicBlock*, 2> own;
    for (BasicBlock* from : llvm::predecessors(join)) {
      if (dominators.dominates(header, from)) own.insert(from);
    }
    construct.merge = llvm::SplitBlockPredecessors(join, own.getArrayRef(), "", &updater);
  }
  return constructs;
}

}  // namespace pliant::codegen::gpu
