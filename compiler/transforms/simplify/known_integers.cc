// Rewrites that rest on integers which depend on nothing but their own position.
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "ir/data.h"
#include "ir/indexing.h"
#include "ir/shape_facts.h"

namespace pliant::transforms {
namespace {

// An i64 element as an expression of its index, or null. A budget keeps the search short.
class KnownIntegers {
 public:
  explicit KnownIntegers(ir::Indexing& indexing) : indexing_(indexing) {}

  Expr At(const ir::Element& element) {
    if (--budget_ < 0 || ir::DTypeOf(element.value) != DType::kI64) return {};
    const ir::Element source = indexing_.ThroughViews(element);
    if (const ir::DataAttr splat = ir::SplatOf(source.value)) {
      const int64_t number = ir::IntegerAt(splat, 0);
      return number >= INT32_MIN && number <= INT32_MAX ? indexing_.Constant(number) : Expr();
    }
    Operation* op = source.value.getDefiningOp();
    if (op == nullptr) return {};
    return llvm::TypeSwitch<Operation*, Expr>(op)
        .Case([&](ir::IotaOp iota) { return source.index[iota.getAxis()]; })
        .Case([](ir::DimOp dim) { return dim.getValue(); })
        .Case([&](ir::MapOp map) { return OfMap(map, source.index); })
        .Case([&](ir::GatherOp gather) { return OfGather(gather, source.index); })
        .Default([](Operation*) { return Expr(); });
  }

 private:
  Expr OfMap(ir::MapOp map, const ir::Index& index) {
    const MapKind kind = map.getKind();
    if (!llvm::is_contained({MapKind::kAdd, MapKind::kSub, MapKind::kMul}, kind)) return {};
    const Expr a = At({map.getOperand(0), index});
    const Expr b = a ? At({map.getOperand(1), index}) : Expr();
    if (!b) return {};
    return kind == MapKind::kAdd ? a + b : kind == MapKind::kSub ? a - b : a * b;
  }

  Expr OfGather(ir::GatherOp gather, const ir::Index& index) {
    if (ir::TypeOf(gather.getInput()).rank() != 1 || gather.getIndices().size() != 1) return {};
    const Expr position = At({gather.getIndices().front(), index});
    const bool is_in_bounds =
        position && indexing_.facts().Proves(shape::LessEqual(0, position)) &&
        indexing_.facts().Proves(shape::Less(position, ir::DimsOf(gather.getInput())[0]));
    return is_in_bounds ? At({gather.getInput(), {position}}) : Expr();
  }

  ir::Indexing& indexing_;
  int budget_ = 64;
};

// A value that is the same along each diagonal of two of its axes.
struct Diagonals {
  int64_t rows = 0, columns = 0;  // The axes
  bool is_costly = false;
  // Set for the first of a chain, whose elements are start + step * (column - row).
  Expr start;
  int64_t step = 0;
};

class Tabulator {
 public:
  explicit Tabulator(ir::ModelOp model)
      : model_(model), facts_(model), builder_(model.getContext()) {}

  bool Run() {
    std::vector<Operation*> ops;
    model_.walk([&](Operation* op) {
      const std::optional<Diagonals> own = Find(op);
      if (!own) return;
      found_[op] = *own;
      ops.push_back(op);
    });
    // A chain gives way to its table at its last step, and before any broadcast there.
    llvm::DenseSet<Operation*> unread;
    std::vector<std::pair<Operation*, Value>> replacements;
    for (Operation* op : llvm::reverse(ops)) {
      if (llvm::all_of(op->getUsers(), [&](Operation* user) { return unread.contains(user); })) {
        unread.insert(op);
      } else if (found_[op].is_costly && !mlir::isa<ir::BroadcastOp>(op)) {
        unread.insert(op);
        replacements.emplace_back(op, ViewOfTable(op));
      }
    }
    for (auto [op, view] : replacements) op->getResult(0).replaceAllUsesWith(view);
    return !replacements.empty();
  }

 private:
  const Diagonals* Of(Value value) const {
    const auto found = found_.find(value.getDefiningOp());
    return found != found_.end() ? &found->second : nullptr;
  }

  static bool IsUniform(Value value, const Diagonals& along) {
    auto broadcast = value.getDefiningOp<ir::BroadcastOp>();
    return broadcast && ir::DimsOf(broadcast.getInput())[along.rows].Is(1) &&
           ir::DimsOf(broadcast.getInput())[along.columns].Is(1);
  }

  std::optional<Diagonals> Find(Operation* op) const {
    if (mlir::isa<ir::BroadcastOp, ir::ReshapeOp, ir::TransposeOp>(op)) return AfterView(op);
    auto gather = mlir::dyn_cast<ir::GatherOp>(op);
    if (!gather && !ir::IsPointwise(op)) return std::nullopt;
    const mlir::ValueRange operands = op->getOperands().drop_front(gather ? 1 : 0);
    const auto first = llvm::find_if(operands, [&](Value operand) { return Of(operand); });
    if (first == operands.end()) return gather ? std::nullopt : AsDifference(op);
    Diagonals own = {Of(*first)->rows, Of(*first)->columns,
                     gather || ir::MapOfKind(op->getResult(0), MapKind::kLog)};
    for (const Value operand : operands) {
      const Diagonals* other = Of(operand);
      if (other ? other->rows != own.rows || other->columns != own.columns
                : !IsUniform(operand, own))
        return std::nullopt;
      own.is_costly |= other && other->is_costly;
    }
    const auto is_one_of_them = [&](int64_t axis) {
      return axis == own.rows || axis == own.columns;
    };
    if (gather && llvm::any_of(gather.getSources(), is_one_of_them)) return std::nullopt;
    return own;
  }

  std::optional<Diagonals> AsDifference(Operation* op) const {
    const Value value = op->getResult(0);
    if (ir::DTypeOf(value) != DType::kI64 || ir::TypeOf(value).rank() < 2) return std::nullopt;
    ir::Indexing indexing(facts_.At(op));
    const ir::Index index = indexing.NewIndex(ir::DimsOf(value));
    const Expr element = KnownIntegers(indexing).At({value, index});
    if (!element) return std::nullopt;
    std::vector<int64_t> axes;
    for (auto [axis, variable] : llvm::enumerate(index)) {
      if (!variable.constant() && element.Uses(variable)) axes.push_back(axis);
    }
    if (axes.size() != 2) return std::nullopt;
    for (const int64_t step : {1, -1}) {
      const Expr start = element - (index[axes[1]] - index[axes[0]]) * step;
      if (!start.Uses(index[axes[0]]) && !start.Uses(index[axes[1]]))
        return Diagonals{axes[0], axes[1], false, start, step};
    }
    return std::nullopt;
  }

  // The two axes must stay whole, and in their order.
  std::optional<Diagonals> AfterView(Operation* op) const {
    const Diagonals* before = Of(op->getOperand(0));
    if (before == nullptr) return std::nullopt;
    ir::Indexing indexing(facts_.At(op));
    const ir::Index index = indexing.NewIndex(ir::DimsOf(op->getResult(0)));
    const ir::Index read = indexing.OperandIndex(op->getOpOperand(0), index);
    const auto moved = [&](int64_t axis) -> int64_t {
      const size_t to = llvm::find(index, read[axis]) - index.begin();
      const bool is_whole =
          to < index.size() && !read[axis].constant() &&
          ir::DimsOf(op->getResult(0))[to] == ir::DimsOf(op->getOperand(0))[axis] &&
          llvm::count_if(read, [&](Expr at) { return at.Uses(read[axis]); }) == 1;
      return is_whole ? static_cast<int64_t>(to) : -1;
    };
    const Diagonals own = {moved(before->rows), moved(before->columns), before->is_costly};
    return own.rows >= 0 && own.rows < own.columns ? std::optional(own) : std::nullopt;
  }

  // One row, with a column for each diagonal. An empty matrix has none.
  static ir::TensorType TableType(Value value, const Diagonals& along) {
    shape::Dims dims = ir::DimsOf(value);
    const Expr rows = dims[along.rows];
    const Expr columns = dims[along.columns];
    dims[along.columns] = shape::Min(shape::Max(rows + columns - 1, 0), rows * columns);
    dims[along.rows] = ir::ExprsOf(value.getContext()).Constant(1);
    return ir::TypeOf(value).withDims(dims);
  }

  // It is built after `op`.
  Value TableOf(Operation* op) {
    if (const Value known = tables_.lookup(op)) return known;
    const Diagonals own = found_.lookup(op);
    const ir::TensorType type = TableType(op->getResult(0), own);
    llvm::SmallVector<Value> operands = op->getOperands();
    const auto aligned = llvm::drop_begin(operands, mlir::isa<ir::GatherOp>(op) ? 1 : 0);
    const mlir::Location at = op->getLoc();
    if (own.start) {
      builder_.setInsertionPointAfter(op);
      const Expr one = type.dim(own.rows);
      const Value first = ir::DimOp::create(
          builder_, at, own.start - (ir::DimsOf(op->getResult(0))[own.rows] - 1) * own.step);
      operands = {ir::BroadcastTo(builder_, at,
                                  ir::ReshapeTo(builder_, at, first, shape::Dims(type.rank(), one)),
                                  type.getDims()),
                  ir::IotaOp::create(builder_, at, type, own.columns)};
      return tables_[op] = ir::MapOp::create(
                 builder_, at, own.step > 0 ? MapKind::kAdd : MapKind::kSub, operands);
    }
    for (Value& operand : aligned) {
      Operation* producer = operand.getDefiningOp();
      builder_.setInsertionPointAfter(producer);
      operand = Of(operand)
                    ? TableOf(producer)
                    : ir::BroadcastTo(builder_, at, producer->getOperand(0), type.getDims());
    }
    builder_.setInsertionPointAfter(op);
    Operation* table = builder_.clone(*op);
    table->setOperands(operands);
    table->getResult(0).setType(type);
    return tables_[op] = table->getResult(0);
  }

  // The last row is the table's first window, and each row above it the next.
  Value ViewOfTable(Operation* op) {
    const Diagonals own = found_.lookup(op);
    const ir::TensorType type = ir::TypeOf(op->getResult(0));
    const mlir::Location at = op->getLoc();
    Value view = TableOf(op);
    builder_.setInsertionPointAfterValue(view);
    shape::Dims dims = ir::DimsOf(view);
    const Expr one = dims[own.rows];
    const int64_t axis = own.columns - 1;
    dims.erase(dims.begin() + own.rows);
    view = ir::ReshapeTo(builder_, at, view, dims);
    dims[axis] = type.dim(own.columns);
    dims.insert(dims.begin() + axis, type.dim(own.rows));
    view = ir::WindowOp::create(builder_, at, type.withDims(dims), view, axis, 1, 1);
    shape::Dims starts(dims.size(), one * 0);
    shape::Dims steps(dims.size(), one);
    starts[axis] = dims[axis] - 1;
    steps[axis] = one * -1;
    view = ir::SliceOp::create(builder_, at, type.withDims(dims), view, starts, steps);
    auto order = llvm::to_vector(llvm::seq(type.rank()));
    std::rotate(order.begin() + own.rows, order.begin() + axis, order.begin() + axis + 1);
    return ir::TransposeOp::create(builder_, at, view, order);
  }

  ir::ModelOp model_;
  const ir::ShapeFacts facts_;
  mlir::OpBuilder builder_;
  llvm::DenseMap<Operation*, Diagonals> found_;
  llvm::DenseMap<Operation*, Value> tables_;
};

}  // namespace

Value SimplifyScatter(ir::ScatterOp scatter, const shape::ConstraintGraph& facts) {
  const Value updates = scatter.getUpdates();
  if (scatter.getCombine() || updates.getType() != scatter.getType()) return {};
  ir::Indexing indexing(facts);
  ir::Index index = indexing.NewIndex(ir::DimsOf(scatter.getPositions()));
  const Expr position = KnownIntegers(indexing).At({scatter.getPositions(), index});
  index.resize(scatter.getType().rank(), indexing.Constant(0));
  return position && facts.ProvesEqual(position, indexing.Flatten({updates, index})) ? updates
                                                                                     : Value();
}

bool TabulateDiagonals(ir::ModelOp model) { return Tabulator(model).Run(); }

}  // namespace pliant::transforms
