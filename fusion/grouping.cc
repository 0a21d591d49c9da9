#include "fusion/grouping.h"

#include <algorithm>
#include <vector>

#include "fusion/cost_model.h"
#include "fusion/reads.h"
#include "ir/indexing.h"
#include "ir/widening.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"

namespace pliant::fusion {
namespace {

using mlir::Operation;
using mlir::Value;

// These bound the size of a kernel's index expressions and the depth of the emitter's recursion.
constexpr int kMostViewsInChain = 10;
constexpr int kMostOpsInChain = 64;
// These bound a kernel that is wide rather than deep. Each part of a concat costs a branch.
constexpr int kMostOperandsInGroup = 512;
constexpr int kConcatOperandWeight = 12;

bool IsGenerated(Operation* op) {
  return IsFree(op) || ir::IsElementwise(op) || ir::IsScheduled(op);
}

// The ops outside fusions, each before its users.
std::vector<Operation*> LooseOps(ir::ModelOp model) {
  std::vector<Operation*> ops;
  model.getBody()->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    ops.push_back(op);
    return mlir::isa<ir::FusionOp>(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  return ops;
}

// Whether a gather adds axes of taps to whole rows of a transpose, and so reads their scattered
// elements again and again.
bool IsSampledAcrossMemory(mlir::OpOperand& use) {
  auto gather = mlir::dyn_cast<ir::GatherOp>(use.getOwner());
  auto transpose = use.get().getDefiningOp<ir::TransposeOp>();
  return gather && transpose && use.getOperandNumber() == 0 && gather.getSources().back() >= 0 &&
         gather.getType().rank() > transpose.getType().rank() &&
         transpose.getPermutation().back() != transpose.getType().rank() - 1;
}

// Testing for the border at each tap costs less than a padded copy.
bool IsBorder(Operation* op) {
  return mlir::isa<ir::PadOp>(op) && llvm::all_of(op->getUsers(), llvm::IsaPred<ir::WindowOp>);
}

// A matmul's border is a copy already.
bool IsBorderOfReduction(Operation* op) {
  if (!IsBorder(op)) return false;
  while (!op->use_empty() && ir::IsView(*op->user_begin())) op = *op->user_begin();
  return llvm::none_of(op->getUsers(), llvm::IsaPred<ir::MatmulOp>);
}

// Puts a copy, as a cast to the same type, after each view or source that has to be in memory.
class CopyInserter {
 public:
  CopyInserter(const ir::ShapeFacts& facts, bool inline_producers)
      : facts_(facts), inline_producers_(inline_producers) {}

  void Visit(Operation* op) {
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (!IsGenerated(op)) {
        PutInMemory(use);
      } else if (IsFree(use.get().getDefiningOp()) && MustCopy(use)) {
        Copy(use);
      }
    }
    if (ir::IsView(op)) chain_[op->getResult(0)] = chain_.lookup(op->getOperand(0)) + 1;
  }

  bool IsCopy(Operation* op) const { return copy_ops_.contains(op); }

 private:
  bool MustCopy(mlir::OpOperand& use) const {
    const Value value = use.get();
    if (chain_.lookup(value) >= kMostViewsInChain) return true;
    if (!inline_producers_ && mlir::isa<ir::TransposeOp, ir::SliceOp>(value.getDefiningOp())) {
      return true;
    }
    // Windows read each element several times, so it pays to put the elements in order first.
    if ((mlir::isa<ir::WindowOp>(use.getOwner()) || IsBorderOfReduction(use.getOwner())) &&
        ir::BehindReshapes(value).getDefiningOp<ir::TransposeOp>())
      return true;
    if (IsSampledAcrossMemory(use)) return true;
    if (!mlir::isa<ir::MatmulOp>(use.getOwner()) || use.getOperandNumber() != 0) return false;
    Operation* origin = value.getDefiningOp();
    bool has_window = false;
    for (; ir::IsView(origin); origin = origin->getOperand(0).getDefiningOp()) {
      has_window |= mlir::isa<ir::WindowOp>(origin);
    }
    ir::Indexing indexing(facts_.At(use.getOwner()));
    if (IsFree(origin)) return true;
    // Short runs are slow, but a copy of overlapping windows would multiply the memory.
    const std::optional<LhsAccess> access = FindLhsAccess(value, indexing);
    return !access || !(access->is_strided || has_window);
  }

  // A reshape of memory is the same memory.
  void PutInMemory(mlir::OpOperand& use) {
    Operation* op = ir::BehindReshapes(use.get()).getDefiningOp();
    if (IsFree(op) && !mlir::isa<ir::ConstantOp>(op)) Copy(use);
  }

  void Copy(mlir::OpOperand& use) {
    const Value value = use.get();
    Value& copy = copies_[value];
    if (!copy) {
      mlir::OpBuilder builder(value.getContext());
      builder.setInsertionPointAfterValue(value);
      copy = ir::MapOp::create(builder, value.getLoc(), ir::MapKind::kCast, value);
      copy_ops_.insert(copy.getDefiningOp());
    }
    use.set(copy);
  }

  const ir::ShapeFacts& facts_;
  const bool inline_producers_;
  llvm::DenseMap<Value, int> chain_;
  llvm::DenseMap<Value, Value> copies_;
  llvm::DenseSet<Operation*> copy_ops_;
};

// How the kernels that would inline an op reach it.
struct Reach {
  Operation* root = nullptr;  // The kernel
  const void* via = nullptr;  // The last op, or part of a concat, that changes the index
  bool repeated = false;      // Whether an element would be computed more than once
  bool in_memory = false;     // Whether some user needs an address
  int depth = 0;

  void Join(const Reach& other) {
    if (root == nullptr) {
      root = other.root;
      via = other.via;
    }
    repeated |= other.repeated || other.root != root || other.via != via;
    in_memory |= other.in_memory;
    depth = std::max(depth, other.depth);
  }
};

Reach ReachThrough(mlir::OpOperand& use, const llvm::DenseMap<Operation*, Reach>& reaches) {
  Operation* user = use.getOwner();
  if (!IsGenerated(user)) return {.root = user, .in_memory = true};
  if (mlir::isa<ir::MatmulOp>(user)) {
    const bool widens_weights = use.getOperandNumber() == 1 && ir::IsWidenedConstant(use.get());
    return {.root = user, .in_memory = !widens_weights};
  }
  Reach reach = reaches.lookup(user);
  ++reach.depth;
  if (!ir::IsPointwise(user)) reach.via = user;
  if (mlir::isa<ir::ConcatOp>(user)) reach.via = &use;
  reach.repeated |= mlir::cast<ir::Primitive>(user).Repeats(use.getOperandNumber());
  return reach;
}

// Whether `op` is the last step of quantising or rounding, after which fewer bytes go to memory.
bool EndsNarrowing(Operation* op) {
  const auto is_narrow = [](Operation* step) {
    auto map = mlir::dyn_cast<ir::MapOp>(step);
    return map && ((ir::IsInteger(ir::DTypeOf(map)) && ir::ByteSize(ir::DTypeOf(map)) == 1) ||
                   (map.getKind() == ir::MapKind::kCast && map.getRelaxed() &&
                    ir::IsHalf(ir::DTypeOf(map))));
  };
  return is_narrow(op) && !llvm::all_of(op->getUsers(), is_narrow);
}

// The narrow values that a matmul's epilogue could compute. Each starts as a kernel of its own.
// Inside a pad, or beside a second product, it would leave the wide product in memory.
llvm::DenseSet<Operation*> NarrowedProducts(llvm::ArrayRef<Operation*> ops) {
  llvm::DenseSet<Operation*> after_product;
  llvm::DenseSet<Operation*> narrowed;
  const auto follows = [&](Value operand) {
    return after_product.contains(operand.getDefiningOp());
  };
  for (Operation* op : ops) {
    if (mlir::isa<ir::MatmulOp>(op) ||
        (ir::IsOneToOne(op) && llvm::any_of(op->getOperands(), follows))) {
      after_product.insert(op);
      if (EndsNarrowing(op)) narrowed.insert(op);
    }
  }
  return narrowed;
}

// Such an op costs less than storing its result, wherever and however often it is read.
bool WidensAsItIsRead(Operation* op) {
  const Value result = op->getResult(0);
  return ir::IsWidening(op) &&
         (!ir::MapOfKind(result, ir::MapKind::kCast) || ir::IsWidenedConstant(result));
}

// Finding a row again for each vector costs less than copying the rows.
bool FindsRowsForGather(Operation* op) {
  auto gather = mlir::dyn_cast<ir::GatherOp>(op);
  return gather && op->hasOneUse() && mlir::isa<ir::GatherOp>(*op->user_begin()) &&
         op->use_begin()->getOperandNumber() == 0 &&
         gather.getSources().back() == gather.getType().rank() - 1 &&
         gather.getType().rank() == ir::TypeOf(gather.getInput()).rank();
}

int WidthOf(Operation* op) {
  return op->getNumOperands() * (mlir::isa<ir::ConcatOp>(op) ? kConcatOperandWeight : 1);
}

// The ops whose results go to memory, each after its users.
llvm::SetVector<Operation*> ChooseRoots(ir::ModelOp model, const CopyInserter& copies,
                                        bool inline_producers) {
  const std::vector<Operation*> ops = LooseOps(model);
  RecomputeCosts recompute;
  for (Operation* op : ops) {
    if (!copies.IsCopy(op)) recompute.Add(op);
  }
  const llvm::DenseSet<Operation*> narrowed = NarrowedProducts(ops);
  llvm::SetVector<Operation*> roots;
  llvm::DenseMap<Operation*, Reach> reaches;
  llvm::DenseMap<Operation*, int> widths;  // Of each root, with what has joined it
  for (Operation* op : llvm::reverse(ops)) {
    if (!IsGenerated(op)) continue;
    if (op->use_empty()) {
      op->erase();
      continue;
    }
    Reach reach;
    for (mlir::OpOperand& use : op->getUses()) reach.Join(ReachThrough(use, reaches));
    const bool once = !reach.repeated && reach.root->getBlock() == op->getBlock();
    const bool fits = (reach.depth < kMostOpsInChain &&
                       widths[reach.root] + WidthOf(op) <= kMostOperandsInGroup) ||
                      ir::IsWidenedConstant(op->getResult(0));
    const bool joins = inline_producers && ir::IsElementwise(op) && !copies.IsCopy(op) &&
                       !reach.in_memory && fits && !narrowed.contains(op) &&
                       (once || recompute.IsCheap(op) || IsBorder(op) || WidensAsItIsRead(op) ||
                        FindsRowsForGather(op));
    if (!IsFree(op) && !joins) {
      roots.insert(op);
      reach = {.root = op};
    }
    if (!IsFree(op)) widths[reach.root] += WidthOf(op);
    reaches[op] = reach;
  }
  return roots;
}

ir::FusionKind KindFor(Operation* root) {
  if (mlir::isa<ir::ReduceOp>(root)) return ir::FusionKind::kReduce;
  if (mlir::isa<ir::ScanOp>(root)) return ir::FusionKind::kScan;
  return mlir::isa<ir::MatmulOp>(root) ? ir::FusionKind::kMatmul : ir::FusionKind::kLoop;
}

// Builds the fusion of one root, whose producers are still loose.
class Outliner {
 public:
  Outliner(Operation* root, const llvm::SetVector<Operation*>& roots)
      : root_(root), roots_(roots), builder_(root) {}

  void Run() {
    fusion_ = ir::FusionOp::create(builder_, root_->getLoc(), root_->getResultTypes(),
                                   KindFor(root_), mlir::ValueRange());
    builder_.createBlock(&fusion_.getBodyRegion());
    ir::YieldOp::create(builder_, root_->getLoc(), Clone(root_));
    root_->replaceAllUsesWith(fusion_);
  }

 private:
  Value Clone(Operation* op) {
    for (Value operand : op->getOperands()) {
      if (mapping_.contains(operand)) continue;
      Operation* producer = operand.getDefiningOp();
      if (producer != nullptr && IsGenerated(producer) && !roots_.contains(producer)) {
        Clone(producer);
      } else {
        fusion_.getInputsMutable().append(operand);
        mapping_.map(operand, fusion_.getBody()->addArgument(operand.getType(), operand.getLoc()));
      }
    }
    return builder_.clone(*op, mapping_)->getResult(0);
  }

  Operation* root_;
  const llvm::SetVector<Operation*>& roots_;
  mlir::OpBuilder builder_;
  ir::FusionOp fusion_;
  mlir::IRMapping mapping_;
};

}  // namespace

void FormGroups(ir::ModelOp model, const ir::ShapeFacts& facts, bool inline_producers) {
  CopyInserter copies(facts, inline_producers);
  for (Operation* op : LooseOps(model)) copies.Visit(op);

  const llvm::SetVector<Operation*> roots = ChooseRoots(model, copies, inline_producers);
  for (Operation* root : roots) Outliner(root, roots).Run();

  const std::vector<Operation*> ops = LooseOps(model);
  for (Operation* op : llvm::reverse(ops)) {
    if (op->getNumResults() > 0 && !ir::EndsSegment(op) && op->use_empty()) op->erase();
  }
}

}  // namespace pliant::fusion
