#include "compiler/codegen/programs/block_plan.h"

#include "ral/kernel_abi.h"

namespace pliant::codegen::programs {
namespace {

using mlir::Operation;
using mlir::Value;

// So many instructions cost no more than a store and a load. Offsets and masks may take far more,
// because most loops know their form and never compute them.
constexpr int64_t kCheapFloat = 4;
constexpr int64_t kCheapIndex = 64;
// This bounds the depth of the emitter's recursion.
constexpr int kMostOpsInChain = 64;

// Whether any one element can be computed by itself.
bool IsElementwise(Operation* op) {
  return ir::IsView(op) || mlir::isa<ir::MapOp, ir::IotaOp, pk::LoadOp>(op);
}

// Whether the load would give the same if it were made in the loop of `reader`.
bool LastsUntil(pk::LoadOp load, Operation* reader) {
  const auto later = llvm::make_range(load->getIterator(), std::next(reader->getIterator()));
  return llvm::none_of(later, [&](Operation& op) { return pk::StoresTo(&op, load.getArray()); });
}

}  // namespace

BlockPlan::BlockPlan(pk::KernelOp kernel, llvm::function_ref<ir::DType(pk::DotOp)> factor_type) {
  kernel.walk([&](Operation* op) { FindCheap(op); });
  Decide(*kernel.getBody());
  Place(*kernel.getBody(), factor_type);
}

llvm::ArrayRef<Value> BlockPlan::ComputedBy(Operation* op) const {
  const auto found = computed_.find(op);
  return found == computed_.end() ? llvm::ArrayRef<Value>() : found->second;
}

std::optional<BlockPlan::Staging> BlockPlan::StagingOf(mlir::OpOperand& use) const {
  const auto found = stagings_.find(&use);
  return found == stagings_.end() ? std::nullopt : std::optional(found->second);
}

// An operand that is not cheap counts as a load, since a cheap reader then has it kept.
void BlockPlan::FindCheap(Operation* op) {
  if (!IsElementwise(op) || mlir::isa<pk::LoadOp>(op)) return;
  const Value result = op->getResult(0);
  int64_t cost = mlir::cast<ir::Primitive>(op).InstructionCount();
  for (const Value operand : op->getOperands())
    cost += pk::IsScalar(operand) ? 0 : costs_.lookup_or(operand, 1);
  if (ir::IsView(op) || cost <= (ir::IsFloat(ir::DTypeOf(result)) ? kCheapFloat : kCheapIndex))
    costs_[result] = cost;
}

void BlockPlan::Reach::Join(const Reach& other, mlir::Block& home) {
  if (other.first == nullptr) return;
  Operation* from = home.findAncestorOpInBlock(*other.first);
  Operation* to = home.findAncestorOpInBlock(*other.last);
  repeated |= other.repeated || from != other.first || (first != nullptr && first != from);
  rearranged |= other.rearranged;
  depth = std::max(depth, other.depth);
  if (first == nullptr || from->isBeforeInBlock(first)) first = from;
  if (last == nullptr || last->isBeforeInBlock(to)) last = to;
}

BlockPlan::Reach BlockPlan::ReachOf(Value value) const {
  Reach reach;
  mlir::Block& home = *value.getParentBlock();
  for (mlir::OpOperand& use : value.getUses()) {
    Operation* user = use.getOwner();
    // The check of an access reads its offsets and its mask, and the access must see the same.
    if (mlir::isa<pk::LoadOp, pk::StoreOp>(user) && use.getOperandNumber() <= 2)
      reach.Join({user, user, /*repeated=*/true}, home);
    Reach through = {user, user};
    if (IsElementwise(user) || mlir::isa<pk::DotOp>(user)) {
      Operation* writer = writers_.lookup(user->getResult(0));
      through = writer != nullptr ? Reach{writer, writer} : reaches_.lookup(user->getResult(0));
      through.rearranged |= ir::IsView(user);
      ++through.depth;
    }
    reach.Join(through, home);
  }
  return reach;
}

bool BlockPlan::MayComputeLater(Value value, const Reach& reach) const {
  Operation* op = value.getDefiningOp();
  if (mlir::isa<pk::DotOp>(op)) {
    // It can then add to the block that a loop carries.
    return !pk::IsScalar(value) && value.hasOneUse() &&
           *value.user_begin() == op->getBlock()->getTerminator();
  }
  if (!IsElementwise(op)) return false;
  if (costs_.contains(value) || reach.first == nullptr) return true;
  auto load = mlir::dyn_cast<pk::LoadOp>(op);
  return !reach.repeated && !reach.rearranged && reach.depth < kMostOpsInChain &&
         (!load || LastsUntil(load, reach.first));
}

void BlockPlan::Decide(mlir::Block& block) {
  for (Operation& op : llvm::reverse(block)) {
    for (mlir::Region& region : op.getRegions()) Decide(region.front());
    for (const Value result : op.getResults()) {
      if (pk::IsScalar(result) && !mlir::isa<ir::ReduceOp, pk::DotOp>(op)) continue;
      // A scalar is read from its place at once.
      const Reach reach = reaches_[result] = pk::IsScalar(result) ? Reach() : ReachOf(result);
      if (MayComputeLater(result, reach)) continue;
      auto load = mlir::dyn_cast<pk::LoadOp>(op);
      const bool joins_reduction = IsElementwise(&op) && mlir::isa<ir::ReduceOp>(reach.first) &&
                                   !reach.rearranged && (!load || LastsUntil(load, reach.first));
      Operation* writer = writers_[result] = joins_reduction ? reach.first : &op;
      if (IsElementwise(&op)) computed_[writer].insert(computed_[writer].begin(), result);
    }
  }
}

int64_t BlockPlan::Take(Value like, ir::DType dtype, Operation* until) {
  const int64_t size =
      llvm::alignTo(pk::CountOf(like) * ir::ByteSize(dtype), PLIANT_BUFFER_ALIGNMENT);
  const auto spare = free_.find(size);
  const int64_t place =
      spare != free_.end() ? free_.extract(spare).mapped() : std::exchange(bytes_, bytes_ + size);
  free_after_[until].emplace_back(size, place);
  return place;
}

// Whether computing `value` reads the block `carried`. With `only_elsewhere`, a read of the very
// element that is being computed does not count.
bool BlockPlan::Reads(Value value, Value carried, bool only_elsewhere) const {
  llvm::SetVector<std::pair<Value, int>> reached;
  reached.insert({value, only_elsewhere});
  for (size_t i = 0; i < reached.size(); ++i) {
    const auto [next, is_excused] = reached[i];
    if (next == carried && is_excused == 0) return true;
    if (pk::IsScalar(next) || IsKept(next)) continue;
    Operation* op = next.getDefiningOp();
    for (mlir::OpOperand& use : op->getOpOperands()) {
      const bool moves = ir::IsView(op) || (mlir::isa<pk::DotOp>(op) && use.getOperandNumber() < 2);
      if (mlir::isa<ir::TensorType>(use.get().getType()))
        reached.insert({use.get(), moves ? 0 : is_excused});
    }
  }
  return false;
}

// The next values are written in order, after those that are staged.
void BlockPlan::StageCarried(pk::YieldOp yield) {
  for (mlir::BlockArgument carried : yield->getBlock()->getArguments()) {
    mlir::OpOperand& next = yield->getOpOperand(carried.getArgNumber());
    if (pk::IsScalar(carried) || next.get() == carried) continue;
    const auto needs_old = [&](mlir::OpOperand& other) {
      return Reads(other.get(), carried, /*only_elsewhere=*/&other == &next);
    };
    if (llvm::any_of(yield->getOpOperands().drop_front(carried.getArgNumber()), needs_old))
      stagings_[&next] = {Take(carried, ir::DTypeOf(carried), yield), ir::DTypeOf(carried)};
  }
}

void BlockPlan::Place(mlir::Block& block, llvm::function_ref<ir::DType(pk::DotOp)> factor_type) {
  for (Operation& op : block) {
    for (const mlir::OpResult result : op.getResults()) {
      if (!writers_.contains(result)) continue;
      Operation* last = reaches_.at(result).last;
      const int64_t place = Take(result, ir::DTypeOf(result), last != nullptr ? last : &op);
      places_[result] = place;
      if (auto loop = mlir::dyn_cast<pk::WhileOp>(op))
        places_[loop.getBody()->getArgument(result.getResultNumber())] = place;
    }
    if (auto dot = mlir::dyn_cast<pk::DotOp>(op)) {
      const ir::DType dtype = factor_type(dot);
      for (mlir::OpOperand& factor : op.getOpOperands().take_front(2)) {
        if (IsKept(factor.get()) && !pk::IsScalar(factor.get()) &&
            ir::DTypeOf(factor.get()) == dtype)
          continue;
        Operation* until = IsKept(dot) ? &op : block.getTerminator();
        stagings_[&factor] = {Take(factor.get(), dtype, until), dtype};
      }
    }
    if (mlir::isa<pk::YieldOp>(op) && mlir::isa<pk::WhileOp>(block.getParentOp()))
      StageCarried(mlir::cast<pk::YieldOp>(op));
    for (mlir::Region& region : op.getRegions()) Place(region.front(), factor_type);
    for (const auto& freed : free_after_.lookup(&op)) free_.insert(freed);
  }
}

}  // namespace pliant::codegen::programs
