// Finds the outputs that extend or replace an input.
#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/state/state.h"
#include "ir/kernels/ops.h"
#include "ir/shape_facts.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::transforms {
namespace {

using Kind = ir::Carry::Kind;
using mlir::BlockArgument;

// How many values are looked at for one output. A limit keeps the search linear.
constexpr size_t kMostValues = 64;

class Finder {
 public:
  explicit Finder(ir::ModelOp model) : model_(model), facts_(model) {}

  std::vector<FoundCarry> Run() && {
    const auto outputs = model_.getBody()->getTerminator()->getOpOperands();
    for (mlir::OpOperand& output : outputs) Follow(output, output.getOperandNumber(), {});
    for (auto branch : model_.getBody()->getOps<ir::IfOp>()) {
      PairByReaders(branch, branch.getThenRegion(), branch.getElseRegion());
      PairByReaders(branch, branch.getElseRegion(), branch.getThenRegion());
    }
    return std::move(found_);
  }

 private:
  // Null unless `value` is an input that has no output yet.
  BlockArgument AsFreeInput(Value value) const {
    auto input = mlir::dyn_cast<BlockArgument>(value);
    const bool is_free =
        input && input.getOwner()->getParentOp() == model_ && !taken_.contains(input);
    return is_free ? input : nullptr;
  }

  // Looks through the reshapes that only rename dims, and perhaps through casts.
  Value Bare(Value value, bool through_casts) const {
    while (Operation* op = value.getDefiningOp()) {
      const auto same = [&](Expr a, Expr b) { return facts_.At(op).ProvesEqual(a, b); };
      const bool renames = mlir::isa<ir::ReshapeOp>(op) &&
                           llvm::equal(ir::DimsOf(value), ir::DimsOf(op->getOperand(0)), same);
      if (!renames && !(through_casts && ir::MapOfKind(value, MapKind::kCast))) break;
      value = op->getOperand(0);
    }
    return value;
  }

  // The axes on which the two may differ. Absent if `input` could never take `output`.
  std::optional<std::vector<int64_t>> Differences(BlockArgument input, Value output,
                                                  Operation* where) const {
    if (ir::DTypeOf(input) != ir::DTypeOf(output) ||
        ir::TypeOf(input).rank() != ir::TypeOf(output).rank())
      return std::nullopt;
    std::vector<int64_t> axes;
    for (auto [axis, from, to] : llvm::enumerate(ir::DimsOf(input), ir::DimsOf(output))) {
      if (facts_.At(where).ProvesEqual(from, to)) continue;
      if (from.constant()) return std::nullopt;
      axes.push_back(axis);
    }
    return axes;
  }

  FoundCarry& Add(BlockArgument input, int64_t output, Kind kind, std::optional<int64_t> axis) {
    taken_.insert(input);
    paired_.insert(output);
    return found_.emplace_back(FoundCarry{{input.getArgNumber(), output, kind, axis}});
  }

  // `yield` gives output number `output`, by way of the yields `outer`.
  void Follow(mlir::OpOperand& yield, int64_t output, std::vector<mlir::OpOperand*> outer) {
    if (paired_.contains(output)) return;
    outer.insert(outer.begin(), &yield);
    const Value exact = Bare(yield.get(), /*through_casts=*/false);
    if (auto branch = exact.getDefiningOp<ir::IfOp>()) {
      for (mlir::Region& side : branch->getRegions()) {
        Follow(side.front().getTerminator()->getOpOperand(
                   mlir::cast<mlir::OpResult>(exact).getResultNumber()),
               output, outer);
      }
    } else if (const BlockArgument input = AsFreeInput(exact)) {
      // One branch hands it back, so the other is there to make it.
      if (outer.size() > 1) Add(input, output, Kind::kFills, std::nullopt);
    } else if (const Value start = ir::pk::StartOf(exact); start && AsFreeInput(start)) {
      Add(AsFreeInput(start), output, Kind::kReplaces, std::nullopt);
    } else if (!FindExtension(yield, output, outer)) {
      FindReplacement(yield, output);
    }
  }

  bool FindExtension(mlir::OpOperand& yield, int64_t output,
                     const std::vector<mlir::OpOperand*>& yields) {
    Operation* op = Bare(yield.get(), /*through_casts=*/true).getDefiningOp();
    if (!mlir::isa_and_nonnull<ir::ConcatOp, ir::AppendOp>(op)) return false;
    const BlockArgument input = AsFreeInput(Bare(op->getOperand(0), /*through_casts=*/true));
    if (!input || !Differences(input, yield.get(), yield.getOwner())) return false;
    auto concat = mlir::dyn_cast<ir::ConcatOp>(op);
    const int64_t axis = concat ? concat.getAxis() : mlir::cast<ir::AppendOp>(op).getAxis();
    const bool grows = !ir::DimsOf(input)[axis].constant();
    FoundCarry& found = Add(input, output, grows ? Kind::kExtends : Kind::kReplaces,
                            grows ? std::optional(axis) : std::nullopt);
    found.new_rows = NewRows(op);
    if (Bare(yield.get(), false) == op->getResult(0) && Bare(op->getOperand(0), false) == input) {
      found.extension = op;
      found.yields = yields;
    }
    return true;
  }

  // The output must be moved out of the input and something else, as a sliding window is. Of
  // several such inputs it takes one with its own dims, and else the first.
  void FindReplacement(mlir::OpOperand& yield, int64_t output) {
    BlockArgument best;
    mlir::OpOperand* best_merge = nullptr;
    std::vector<int64_t> axes;
    size_t visited = 0;
    // `merge` is the last operand on the way that is joined with another.
    const auto visit = [&](const auto& again, Value value, mlir::OpOperand* merge) -> void {
      if (++visited > kMostValues) return;
      if (const BlockArgument input = AsFreeInput(value); input && merge != nullptr) {
        const auto own = Differences(input, yield.get(), yield.getOwner());
        if (!own || own->size() > 1 || (best && own->size() >= axes.size())) return;
        best = input;
        best_merge = merge;
        axes = *own;
      }
      Operation* op = value.getDefiningOp();
      if (auto concat = mlir::dyn_cast_or_null<ir::ConcatOp>(op)) {
        // What is joined to a cache that has its output already is new data.
        if (llvm::any_of(concat.getInputs(),
                         [&](Value part) { return taken_.contains(Bare(part, true)); }))
          return;
        for (mlir::OpOperand& part : op->getOpOperands()) again(again, part.get(), &part);
      } else if (mlir::isa_and_nonnull<ir::AppendOp, ir::ScatterOp>(op)) {
        again(again, op->getOperand(0), &op->getOpOperand(0));
      } else if (mlir::isa_and_nonnull<ir::ReshapeOp, ir::TransposeOp, ir::SliceOp, ir::GatherOp>(
                     op) ||
                 ir::MapOfKind(value, MapKind::kCast)) {
        again(again, op->getOperand(0), merge);
      }
    };
    visit(visit, yield.get(), nullptr);
    if (!best) return;
    FoundCarry& found =
        Add(best, output, Kind::kReplaces, axes.empty() ? std::nullopt : std::optional(axes[0]));
    if (best_merge->getOperandNumber() != 0) return;
    found.new_rows = NewRows(best_merge->getOwner());
    // A cache that is kept transposed, or stacked with another, grows all the same.
    if (found.new_rows && !axes.empty() &&
        facts_.At(yield.getOwner())
            .ProvesEqual(ir::DimsOf(yield.get())[axes[0]],
                         ir::DimsOf(best)[axes[0]] + found.new_rows))
      found.carry.kind = Kind::kExtends;
  }

  // What a concat, an append or a scatter adds to its first operand. Null unless attention reads
  // it.
  Expr NewRows(Operation* merge) const {
    if (!MatmulThatReads(merge->getResult(0))) return {};
    const llvm::ArrayRef<Expr> rows = ir::DimsOf(merge->getOperands().back());
    if (auto concat = mlir::dyn_cast<ir::ConcatOp>(merge)) return rows[concat.getAxis()];
    if (auto append = mlir::dyn_cast<ir::AppendOp>(merge)) return rows[append.getAxis()];
    const llvm::ArrayRef<Expr> all = ir::DimsOf(merge->getResult(0));
    if (rows.size() != all.size()) return {};
    shape::Dims partial;
    for (auto [some, whole] : llvm::zip_equal(rows, all)) {
      if (!facts_.At(merge).ProvesEqual(some, whole)) partial.push_back(some);
    }
    return partial.size() == 1 ? partial[0] : Expr();
  }

  // A merged decoder computes the keys and values of its encoder in one branch. The other takes
  // them as inputs, and gives empty tensors. The n-th matmul to read such an output in the one is
  // the n-th to read such an input in the other.
  void PairByReaders(ir::IfOp branch, mlir::Region& reads, mlir::Region& makes) {
    std::vector<std::pair<Operation*, BlockArgument>> inputs;
    for (const BlockArgument input : model_.getBody()->getArguments()) {
      const auto is_inside = [&](Operation* user) { return user->getBlock() == &reads.front(); };
      if (!AsFreeInput(input) || !llvm::all_of(input.getUsers(), is_inside)) continue;
      if (const ir::MatmulOp matmul = MatmulThatReads(input)) inputs.emplace_back(matmul, input);
    }
    std::vector<std::pair<Operation*, mlir::OpOperand*>> outputs;
    for (mlir::OpOperand& output : model_.getBody()->getTerminator()->getOpOperands()) {
      const auto result = mlir::dyn_cast<mlir::OpResult>(Bare(output.get(), false));
      if (!result || result.getOwner() != branch || paired_.contains(output.getOperandNumber()))
        continue;
      const auto in = [&](mlir::Region& side) {
        return side.front().getTerminator()->getOperand(result.getResultNumber());
      };
      if (!ir::TypeOf(in(reads)).elementCount().Is(0)) continue;
      const ir::MatmulOp matmul = MatmulThatReads(ir::BehindViews(in(makes)));
      if (!matmul || matmul->getBlock() != &makes.front()) return;
      outputs.emplace_back(matmul, &output);
    }
    const auto in_order = [](const auto& a, const auto& b) {
      return a.first->isBeforeInBlock(b.first);
    };
    llvm::sort(inputs, in_order);
    llvm::sort(outputs, in_order);
    const auto fit = [](const auto& input, const auto& output) {
      return ir::TypeOf(input.second).withDims(ir::DimsOf(output.second->get())) ==
                 output.second->get().getType() &&
             ir::TypeOf(input.second).rank() == ir::TypeOf(output.second->get()).rank();
    };
    if (!llvm::all_of_zip(inputs, outputs, fit)) return;
    for (auto [input, output] : llvm::zip_equal(inputs, outputs)) {
      Add(input.second, output.second->getOperandNumber(), Kind::kFills, std::nullopt);
    }
  }

  ir::ModelOp model_;
  const ir::ShapeFacts facts_;
  llvm::DenseSet<Value> taken_;
  llvm::DenseSet<int64_t> paired_;
  std::vector<FoundCarry> found_;
};

}  // namespace

ir::MatmulOp MatmulThatReads(Value value) {
  ir::MatmulOp first;
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < std::min(reached.size(), kMostValues); ++i) {
    for (mlir::OpOperand& use : reached[i].getUses()) {
      Operation* user = use.getOwner();
      if (ir::IsView(user) || ir::IsPointwise(user)) reached.insert(user->getResult(0));
      auto matmul = mlir::dyn_cast<ir::MatmulOp>(user);
      if (!matmul || use.getOperandNumber() != 1) continue;
      if (!first || (first->getBlock() == user->getBlock() && user->isBeforeInBlock(first)))
        first = matmul;
    }
  }
  return first;
}

std::vector<FoundCarry> FindCarries(ir::ModelOp model) { return Finder(model).Run(); }

}  // namespace pliant::transforms
