// Moves transposes below the ops that do not care about the order of axes, where that pays.
//
// Values that could be computed in another order form regions, each beginning at transposes. A
// region moves as a whole or not at all, so a transpose that would cancel nothing stays in place.
#include <optional>
#include <vector>

#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace pliant::transforms {
namespace {

using llvm::ArrayRef;
using mlir::OpBuilder;

// Axis i of a value is axis order[i] of the tensor that is computed in its place.
using Order = llvm::SmallVector<int64_t>;

Order Inverse(ArrayRef<int64_t> order) { return mlir::invertPermutationVector(order); }

ir::TensorType Reordered(Value value, ArrayRef<int64_t> order) {
  return ir::TypeOf(value).withDims(mlir::applyPermutation(ir::DimsOf(value), Inverse(order)));
}

// Absent unless `reshape` only splits axes, drops those of 1, and joins those that are neighbours
// in `order` too.
std::optional<Order> OrderAfter(ir::ReshapeOp reshape, ArrayRef<int64_t> order) {
  const ArrayRef<Expr> from = ir::DimsOf(reshape.getInput());
  const ArrayRef<Expr> to = ir::DimsOf(reshape);
  shape::ExprContext& exprs = ir::ExprsOf(reshape.getContext());
  std::vector<int64_t> places;  // For each axis of the result, that of the axis it comes from
  size_t next = 0;
  while (places.size() < to.size() && next < from.size()) {
    const ArrayRef<Expr> rest = to.drop_front(places.size());
    if (from[next].Is(1) && !rest.front().Is(1)) {
      ++next;
      continue;
    }
    size_t split = 1;
    while (split <= rest.size() && exprs.Product(rest.take_front(split)) != from[next]) ++split;
    if (split <= rest.size()) {
      places.insert(places.end(), split, order[next++]);
      continue;
    }
    places.push_back(order[next]);
    for (Expr joined = from[next++]; joined != rest.front(); joined = joined * from[next++]) {
      if (next == from.size() || order[next] != order[next - 1] + 1) return std::nullopt;
    }
  }
  if (places.size() != to.size() || next != from.size()) return std::nullopt;
  Order axes = llvm::to_vector(llvm::seq<int64_t>(to.size()));
  llvm::sort(axes, [&](int64_t a, int64_t b) {
    return std::pair(places[a], a) < std::pair(places[b], b);
  });
  return Inverse(axes);
}

// The taps stay right after their axis.
Order OrderAfter(ir::WindowOp window, ArrayRef<int64_t> order) {
  const int64_t axis = order[window.getAxis()];
  Order after;
  for (int64_t place : order) {
    after.push_back(place > axis ? place + 1 : place);
    if (place == axis) after.push_back(axis + 1);
  }
  return after;
}

// The operands whose axes are those of the result. Empty if `op` cares about their order, as a
// scan does, whose speed depends on it.
mlir::ValueRange AlignedOperands(Operation* op) {
  auto primitive = mlir::dyn_cast<ir::Primitive>(op);
  if (!primitive || mlir::isa<ir::ScanOp>(op)) return {};
  return op->getOperands().take_front(primitive.AlignedOperands());
}

bool FitsAnyOrder(Value value) {
  return ir::IsSource(value.getDefiningOp()) || value.getDefiningOp<ir::BroadcastOp>();
}

Value InOrder(OpBuilder& builder, Value value, ArrayRef<int64_t> order) {
  if (auto broadcast = value.getDefiningOp<ir::BroadcastOp>()) {
    const Value source =
        ir::TransposeOp::create(builder, value.getLoc(), broadcast.getInput(), Inverse(order));
    return ir::BroadcastTo(builder, value.getLoc(), source, Reordered(value, order).getDims());
  }
  return ir::TransposeOp::create(builder, value.getLoc(), value, Inverse(order));
}

class Regions {
 public:
  explicit Regions(bool through_windows) : through_windows_(through_windows) {}

  // Takes each op after its operands.
  void Add(Operation* op) {
    if (auto transpose = mlir::dyn_cast<ir::TransposeOp>(op)) {
      const Order* before = OrderOf(transpose.getInput());
      if (before != nullptr && *before == Inverse(transpose.getPermutation())) {
        gains_.push_back(transpose.getInput().getDefiningOp());
      } else {
        orders_[op] = Order(transpose.getPermutation());
        regions_.insert(op);
      }
    } else if (auto reshape = mlir::dyn_cast<ir::ReshapeOp>(op)) {
      const Order* before = OrderOf(reshape.getInput());
      if (const auto order = before != nullptr ? OrderAfter(reshape, *before) : std::nullopt) {
        Join(op, *order, reshape.getInput());
      }
    } else if (auto window = mlir::dyn_cast<ir::WindowOp>(op)) {
      const Order* before = OrderOf(window.getInput());
      if (through_windows_ && before != nullptr)
        Join(op, OrderAfter(window, *before), window.getInput());
    } else {
      AddAligned(op);
    }
  }

  // Leaves pairs of transposes between the ops, for simplify-algebra to cancel.
  bool MoveThoseThatGain() {
    llvm::DenseSet<Operation*> leaders;
    for (Operation* op : gains_) leaders.insert(regions_.getLeaderValue(op));
    for (const Member& member : members_) {
      if (leaders.contains(regions_.getLeaderValue(member.op))) Move(member);
    }
    return !leaders.empty();
  }

 private:
  struct Member {
    Operation* op;
    Order operand_order;
  };

  const Order* OrderOf(Value value) const {
    const auto found = orders_.find(value.getDefiningOp());
    return found == orders_.end() ? nullptr : &found->second;
  }

  void Join(Operation* op, const Order& order, Value operand) {
    members_.push_back({op, *OrderOf(operand)});
    orders_[op] = order;
    regions_.unionSets(operand.getDefiningOp(), op);
  }

  void AddAligned(Operation* op) {
    const mlir::ValueRange operands = AlignedOperands(op);
    Value guide;
    for (Value operand : operands) {
      if (OrderOf(operand) != nullptr && (!guide || FitsAnyOrder(guide))) guide = operand;
    }
    if (!guide) return;
    const Order order = *OrderOf(guide);
    const auto agrees = [&](Value value) { return OrderOf(value) && *OrderOf(value) == order; };
    if (!llvm::all_of(operands, [&](Value v) { return agrees(v) || FitsAnyOrder(v); })) return;
    Join(op, order, guide);
    for (Value operand : operands) {
      if (agrees(operand)) regions_.unionSets(operand.getDefiningOp(), op);
    }
    // A reduction of whole images leaves too little for its order to matter.
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    if (reduce && reduce.getAxes().size() > 1 && !through_windows_) gains_.push_back(op);
  }

  void Move(const Member& member) {
    Operation* op = member.op;
    const Order& order = orders_[op];
    OpBuilder builder(op);
    const size_t count = ir::IsView(op) ? 1 : AlignedOperands(op).size();
    for (mlir::OpOperand& operand : op->getOpOperands().take_front(count)) {
      operand.set(InOrder(builder, operand.get(), member.operand_order));
    }
    mlir::cast<ir::Primitive>(op).MoveAxes(order, std::ssize(order));
    Value result = op->getResult(0);
    result.setType(Reordered(result, order));
    builder.setInsertionPointAfter(op);
    auto back = ir::TransposeOp::create(builder, op->getLoc(), result, order);
    result.replaceAllUsesExcept(back, back);
  }

  const bool through_windows_;
  llvm::DenseMap<Operation*, Order> orders_;
  llvm::EquivalenceClasses<Operation*> regions_;
  std::vector<Member> members_;
  std::vector<Operation*> gains_;
};

bool Sink(ir::ModelOp model, bool through_windows) {
  Regions regions(through_windows);
  model.walk([&](Operation* op) { regions.Add(op); });
  return regions.MoveThoseThatGain();
}

}  // namespace

void SinkTransposes(ir::ModelOp model) { Sink(model, /*through_windows=*/false); }

bool SinkTransposesThroughWindows(ir::ModelOp model) {
  return Sink(model, /*through_windows=*/true);
}

}  // namespace pliant::transforms
