#include <utility>
#include <vector>

#include "compiler/codegen/scratchpad/lowering/spelling.h"
#include "compiler/codegen/scratchpad/lowering/steps.h"
#include "compiler/codegen/scratchpad/lowering/tile_builder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "shape_analysis/status.h"

namespace pliant::codegen::scratchpad {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;
using mlir::Operation;
using mlir::Value;

class Vectorizer {
 public:
  Vectorizer(EachOp each, Value fault) : b_(each), fault_(fault) {
    Spread& row = spreads_[each.getBody()->getArgument(0)];
    if ((b_.all_axes() & kRows) != 0) row.row_step = b_.Int(1);
    Spread& column = spreads_[each.getBody()->getArgument(1)];
    if ((b_.all_axes() & kColumns) != 0) column.column_step = b_.Int(1);
  }

  // Does the block's work for the elements that `mask` has.
  absl::Status Visit(mlir::Block& block, Operand mask) {
    for (Operation& op : block) {
      if (!op.hasTrait<mlir::OpTrait::IsTerminator>()) PLIANT_RETURN_IF_ERROR(Visit(&op, mask));
    }
    return absl::OkStatus();
  }

 private:
  Spread Of(Value value) {
    if (const auto known = spreads_.find(value); known != spreads_.end()) return known->second;
    if (value.getType().isIntOrFloat()) return Spread({value});
    if (auto address = value.getDefiningOp<LLVM::GEPOp>()) return AddressOf(address);
    Spread start;
    start.memory = value;
    return start;
  }

  Operand Whole(Value value) {
    Spread spread = Of(value);
    const Operand whole = b_.Whole(spread);
    spreads_[value] = spread;
    return whole;
  }

  void Set(Value value, const Spread& spread) { spreads_[value] = spread; }
  void Set(Value value, Operand operand) { spreads_[value] = Spread(operand); }

  // The emitter's addresses have one index, which is an i64.
  Spread AddressOf(LLVM::GEPOp address) {
    const mlir::ValueRange indices = address.getDynamicIndices();
    const Spread index =
        indices.empty() ? Spread({b_.Int(address.getRawConstantIndices()[0])}) : Of(indices[0]);
    return b_.Add(Of(address.getBase()), b_.Scale(index, b_.Int(BytesOf(address.getElemType()))));
  }

  absl::Status Visit(Operation* op, Operand mask) {
    if (auto branch = mlir::dyn_cast<scf::IfOp>(op)) return VisitBranch(branch, mask);
    if (auto loop = mlir::dyn_cast<scf::ForOp>(op)) return VisitLoop(loop, mask);
    if (auto call = mlir::dyn_cast<LLVM::CallOp>(op)) return VisitCall(call, mask);
    auto intrinsic = mlir::dyn_cast<LLVM::CallIntrinsicOp>(op);
    if (auto address = mlir::dyn_cast<LLVM::GEPOp>(op)) {
      Set(address, AddressOf(address));
    } else if (auto load = mlir::dyn_cast<LLVM::LoadOp>(op)) {
      // The chip keeps the first report, so the code need never see an earlier one.
      const Spread from = Of(load.getAddr());
      Set(load, from.memory == fault_ ? Operand{b_.Int(0)} : b_.Load(from, load.getType(), mask));
    } else if (auto store = mlir::dyn_cast<LLVM::StoreOp>(op)) {
      VisitStore(store, mask);
    } else if (auto combine = mlir::dyn_cast<CombineOp>(op)) {
      b_.Fold(combine.getMnemonic().str(), Whole(combine.getValue()), Of(combine.getPlace()));
    } else if (intrinsic && intrinsic.getIntrin() == "llvm.arithmetic.fence") {
      Set(op->getResult(0), Of(op->getOperand(0)));
    } else {
      return VisitArithmetic(op);
    }
    return absl::OkStatus();
  }

  void VisitStore(LLVM::StoreOp store, Operand mask) {
    const Spread to = Of(store.getAddr());
    const Operand value = Whole(store.getValue());
    if (to.memory != fault_) return b_.Store(value, store.getValue().getType(), to, mask);
    const int64_t offset = to.scalar ? mlir::getConstantIntValue(to.scalar).value_or(0) : 0;
    b_.Report(mask, value, offset / static_cast<int64_t>(sizeof(int64_t)));
  }

  absl::Status VisitArithmetic(Operation* op) {
    if (op->getNumResults() != 1 || op->getNumRegions() > 0) return Lacks(op);
    const Value result = op->getResult(0);
    if (llvm::all_of(op->getOperands(), [&](Value x) { return Of(x).is_scalar(); })) {
      mlir::IRMapping scalars;
      for (const Value operand : op->getOperands()) scalars.map(operand, Whole(operand).value);
      Set(result, Operand{b_.scalars().clone(*op, scalars)->getResult(0)});
    } else if (const std::optional<Spread> sum = AsSum(op)) {
      Set(result, *sum);
    } else if (mlir::isa<arith::BitcastOp>(op)) {
      Set(result, Whole(op->getOperand(0)));
    } else {
      PLIANT_ASSIGN_OR_RETURN(const Spelling spelling, Spell(op));
      Set(result,
          b_.Compute(spelling.mnemonic, result.getType(),
                     llvm::map_to_vector(spelling.operands, [&](Value x) { return Whole(x); })));
    }
    return absl::OkStatus();
  }

  // Absent unless it is an op of i64 that keeps the parts of a Spread apart.
  std::optional<Spread> AsSum(Operation* op) {
    if (!op->getResult(0).getType().isInteger(64) || op->getNumOperands() < 2) return std::nullopt;
    const Value left = op->getOperand(op->getNumOperands() - 2);
    const Value right = op->getOperands().back();
    const Spread x = Of(left);
    const Spread y = Of(right);
    if (mlir::isa<arith::AddIOp>(op)) return b_.Add(x, y);
    if (mlir::isa<arith::MulIOp>(op) && x.is_scalar()) return b_.Scale(y, Whole(left).value);
    if (mlir::isa<arith::MulIOp>(op) && y.is_scalar()) return b_.Scale(x, Whole(right).value);
    if (mlir::isa<arith::SubIOp>(op) && !y.has_tiles()) return b_.Add(x, b_.Scale(y, b_.Int(-1)));
    if (!mlir::isa<arith::SelectOp>(op) || !Of(op->getOperand(0)).is_scalar() || x.has_tiles() ||
        y.has_tiles())
      return std::nullopt;
    const Value test = Whole(op->getOperand(0)).value;
    const auto only_if = [&](const Spread& side, int64_t holds) {
      return b_.Scale(side, b_.Scalar<arith::SelectOp>(test, b_.Int(holds), b_.Int(1 - holds)));
    };
    return b_.Add(only_if(x, 1), only_if(y, 0));
  }

  template <typename Op>
  Operand Apply(const std::string& mnemonic, mlir::Type type, auto... operands) {
    if ((operands.is_tile() || ...)) return b_.Compute(mnemonic, type, {operands...});
    return {b_.Scalar<Op>(operands.value...)};
  }

  absl::Status VisitBranch(scf::IfOp branch, Operand mask) {
    const mlir::Type bit = branch.getCondition().getType();
    const Operand test = Whole(branch.getCondition());
    const auto within = [&](Operand side) {
      return mask.value ? Apply<arith::AndIOp>("and.u8", bit, mask, side) : side;
    };
    PLIANT_RETURN_IF_ERROR(Visit(*branch.thenBlock(), within(test)));
    if (branch.getElseRegion().empty()) return absl::OkStatus();
    PLIANT_RETURN_IF_ERROR(
        Visit(*branch.elseBlock(),
              within(Apply<arith::XOrIOp>("xor.u8", bit, test, Operand{b_.Int(1, 1)}))));
    for (auto [result, x, y] : llvm::zip_equal(branch.getResults(), branch.thenYield().getResults(),
                                               branch.elseYield().getResults())) {
      const Operand first = Whole(x);
      Set(result, Apply<arith::SelectOp>("select." + TypeName(result.getType()), result.getType(),
                                         test, first, Whole(y)));
    }
    return absl::OkStatus();
  }

  // Each value that it carries gets a whole tile.
  absl::Status VisitLoop(scf::ForOp loop, Operand mask) {
    if (!Of(loop.getLowerBound()).is_scalar() || !Of(loop.getUpperBound()).is_scalar())
      return absl::UnimplementedError(
          "it has a loop whose length differs from one element to the next");
    const auto move = [&](Value value) { return "move." + TypeName(value.getType()); };
    llvm::SmallVector<Operand> carried;
    for (const Value start : loop.getInitArgs())
      b_.Emit(move(start), carried.emplace_back(b_.NewTile(start.getType(), b_.all_axes())),
              Whole(start));
    const auto set_carried = [&](mlir::ValueRange values) {
      for (auto [value, tile] : llvm::zip_equal(values, carried)) Set(value, tile);
    };
    const auto bounds = llvm::map_to_vector(loop->getOperands().take_front(3),
                                            [&](Value x) { return Whole(x).value; });
    const llvm::DenseMap<Value, Spread> outside = spreads_;
    absl::Status status;
    b_.For(bounds[0], bounds[1], bounds[2], [&](Value variable) {
      Set(loop.getInductionVar(), Operand{variable});
      set_carried(loop.getRegionIterArgs());
      status = Visit(*loop.getBody(), mask);
      if (!status.ok()) return;
      // One may take the old value of another.
      const auto next = llvm::map_to_vector(loop.getYieldedValues(), [&](Value x) {
        return carried.size() > 1 ? b_.Compute(move(x), x.getType(), Whole(x)) : Whole(x);
      });
      for (auto [value, tile, from] : llvm::zip_equal(loop.getResults(), carried, next))
        b_.Emit(move(value), tile, from);
    });
    spreads_ = outside;
    set_carried(loop.getResults());
    return status;
  }

  absl::Status VisitCall(LLVM::CallOp call, Operand mask) {
    auto callee = mlir::SymbolTable::lookupNearestSymbolFrom<Function>(call, call.getCalleeAttr());
    if (!callee || callee.isExternal() || call.getNumResults() != 1) return Lacks(call);
    for (auto [parameter, argument] : llvm::zip_equal(callee.getArguments(), call.getArgOperands()))
      Set(parameter, Of(argument));
    PLIANT_RETURN_IF_ERROR(Visit(callee.front(), mask));
    Set(call.getResult(), Of(callee.front().getTerminator()->getOperand(0)));
    return absl::OkStatus();
  }

  TileBuilder b_;
  Value fault_;
  llvm::DenseMap<Value, Spread> spreads_;
};

// Folds and merges the scalar code, and removes what is dead. Patterns that do not settle leave it
// valid.
void Simplify(Function kernel) {
  (void)mlir::applyPatternsGreedily(kernel.getBody(), mlir::RewritePatternSet(kernel.getContext()));
  mlir::IRRewriter rewriter(kernel.getContext());
  mlir::DominanceInfo dominance(kernel);
  mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel);
}

}  // namespace

absl::Status Vectorize(Function kernel) {
  Simplify(kernel);
  std::vector<EachOp> all;
  kernel.walk([&](EachOp each) { all.push_back(each); });
  for (EachOp each : all) {
    PLIANT_RETURN_IF_ERROR(
        Vectorizer(each, kernel.getArguments().back()).Visit(*each.getBody(), {}));
    each.erase();
  }
  kernel.walk([](scf::ForOp loop) { mlir::moveLoopInvariantCode(loop); });
  Simplify(kernel);
  kernel.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation* op) {
    if (mlir::isa<BufferOp, SlotOp>(op) && op->use_empty()) op->erase();
  });
  return absl::OkStatus();
}

}  // namespace pliant::codegen::scratchpad
