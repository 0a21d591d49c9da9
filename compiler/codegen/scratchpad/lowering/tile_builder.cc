#include "compiler/codegen/scratchpad/lowering/tile_builder.h"

#include "compiler/codegen/scratchpad/lowering/spelling.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

namespace pliant::codegen::scratchpad {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

Space SpaceOf(Operand tile) { return mlir::cast<TileType>(tile.value.getType()).getSpace(); }

// A constant that only marks where the scalar code ends. A later fold removes it.
void StartBlock(mlir::OpBuilder& scalars, mlir::OpBuilder& work, mlir::Location location) {
  scalars.setInsertionPoint(arith::ConstantIntOp::create(work, location, 0, 1));
}

}  // namespace

TileBuilder::TileBuilder(EachOp each) : each_(each), scalars_(each), work_(each) {
  StartBlock(scalars_, work_, each.getLoc());
}

TileBuilder::~TileBuilder() {
  for (mlir::Operation* work : llvm::reverse(issued_)) {
    ViewOp written = WrittenBy(work);
    if (written && own_.contains(written) && written->hasOneUse()) work->erase();
  }
}

Value TileBuilder::Int(int64_t value, unsigned bits) {
  return Scalar<arith::ConstantIntOp>(value, bits);
}

Axes TileBuilder::all_axes() const {
  const llvm::ArrayRef<int64_t> most = EachOp(each_).getMost();
  return (most[0] > 1 ? kRows : 0) | (most[1] > 1 ? kColumns : 0);
}

void TileBuilder::For(Value begin, Value end, Value step, llvm::function_ref<void(Value)> body) {
  auto loop = mlir::scf::ForOp::create(work_, each_.getLoc(), begin, end, step);
  const mlir::OpBuilder::InsertionGuard of_scalars(scalars_);
  const mlir::OpBuilder::InsertionGuard of_work(work_);
  work_.setInsertionPointToStart(loop.getBody());
  StartBlock(scalars_, work_, each_.getLoc());
  body(loop.getInductionVar());
}

Operand TileBuilder::NewTile(mlir::Type type, Axes axes) {
  const int64_t bytes = BytesOf(type);
  const int64_t elements = axes == 0 ? 1 : each_.getMost()[axes - 1];
  const Value column_stride = Int((axes & kColumns) != 0 ? bytes : 0);
  Value row_stride = Int((axes & kRows) != 0 ? bytes : 0);
  if ((axes & kColumns) != 0) row_stride = Scalar<arith::MulIOp>(row_stride, each_.getColumns());
  return {Scalar<ViewOp>(Scalar<BufferOp>(Space::kUnified, elements * bytes), Int(0), row_stride,
                         column_stride),
          axes};
}

template <typename Op>
void TileBuilder::Issue(const std::string& kind, Axes axes, llvm::ArrayRef<Operand> operands) {
  const Value rows = (axes & kRows) != 0 ? each_.getRows() : Int(1);
  const Value columns = (axes & kColumns) != 0 ? each_.getColumns() : Int(1);
  issued_.push_back(Op::create(work_, each_.getLoc(), kind, rows, columns,
                               llvm::map_to_vector(operands, [](Operand x) { return x.value; })));
}

void TileBuilder::Emit(const std::string& mnemonic, Operand to, llvm::ArrayRef<Operand> operands) {
  llvm::SmallVector<Operand> all = {to};
  llvm::append_range(all, operands);
  Issue<VectorOp>(mnemonic, to.axes, all);
}

Operand TileBuilder::Compute(const std::string& mnemonic, mlir::Type type,
                             llvm::ArrayRef<Operand> operands) {
  Axes axes = 0;
  for (const Operand& operand : operands) axes |= operand.axes;
  const Operand result = NewTile(type, axes);
  Emit(mnemonic, result, operands);
  own_.insert(result.value);
  return result;
}

Spread TileBuilder::Add(Spread x, const Spread& y) {
  const auto add = [&](Value& own, Value other) {
    own = own && other ? Scalar<arith::AddIOp>(own, other) : own ? own : other;
  };
  add(x.scalar, y.scalar);
  add(x.row_step, y.row_step);
  add(x.column_step, y.column_step);
  for (Axes axes = 0; axes < x.tiles.size(); ++axes) {
    Value& own = x.tiles[axes];
    if (const Value other = y.tiles[axes])
      own =
          own ? Compute("add.i64", work_.getI64Type(), {{own, axes}, {other, axes}}).value : other;
  }
  x.whole = {};
  return x;
}

Spread TileBuilder::Scale(Spread x, Value factor) {
  if (mlir::matchPattern(factor, mlir::m_One())) return x;
  for (Value* part : {&x.scalar, &x.row_step, &x.column_step}) {
    if (*part) *part = Scalar<arith::MulIOp>(*part, factor);
  }
  for (Axes axes = 0; axes < x.tiles.size(); ++axes) {
    if (Value& tile = x.tiles[axes])
      tile = Compute("mul.i64", work_.getI64Type(), {{tile, axes}, {factor}}).value;
  }
  x.whole = {};
  return x;
}

Operand TileBuilder::Whole(Spread& x) {
  if (x.whole.value) return x.whole;
  const auto or_zero = [&](Value part) { return Operand{part ? part : Int(0)}; };
  Operand sum = {x.scalar};
  if (const Axes axes = (x.row_step ? kRows : 0) | (x.column_step ? kColumns : 0)) {
    sum = NewTile(work_.getI64Type(), axes);
    Emit("iota.i64", sum, {or_zero(x.scalar), or_zero(x.row_step), or_zero(x.column_step)});
    own_.insert(sum.value);
  }
  for (Axes axes = 0; axes < x.tiles.size(); ++axes) {
    const Operand part = {x.tiles[axes], axes};
    if (part.value) sum = sum.value ? Compute("add.i64", work_.getI64Type(), {sum, part}) : part;
  }
  return x.whole = sum.value ? sum : or_zero({});
}

TileBuilder::Access TileBuilder::AccessAt(Spread address, Operand mask) {
  const auto or_zero = [&](Value part) { return part ? part : Int(0); };
  Access access = {{Scalar<ViewOp>(address.memory, or_zero(address.scalar),
                                   or_zero(address.row_step), or_zero(address.column_step)),
                    (address.row_step ? kRows : 0) | (address.column_step ? kColumns : 0)}};
  if (mask.value || address.has_tiles())
    access.extras.push_back(mask.value ? mask : Operand{Int(1, 1)});
  for (Axes axes = 0; axes < address.tiles.size(); ++axes) {
    const Operand part = {address.tiles[axes], axes};
    if (!part.value) continue;
    if (access.extras.size() < 3) {
      access.extras.push_back(part);
    } else {
      access.extras.back() = Compute("add.i64", work_.getI64Type(), {access.extras.back(), part});
    }
  }
  for (const Operand& extra : access.extras) access.view.axes |= extra.axes;
  return access;
}

Operand TileBuilder::Load(Spread address, mlir::Type type, Operand mask) {
  Access from = AccessAt(address, mask);
  const bool is_on_device = SpaceOf(from.view) == Space::kDevice;
  if (!is_on_device && from.extras.empty()) return from.view;
  const Operand result = NewTile(type, from.view.axes);
  own_.insert(result.value);
  from.extras.insert(from.extras.begin(), {result, from.view});
  is_on_device ? Issue<DmaOp>(TypeName(type), result.axes, from.extras)
               : Issue<VectorOp>("gather." + TypeName(type), result.axes, from.extras);
  return result;
}

// The instruction that gave `value` can write it where it is to be stored, which saves a copy.
bool TileBuilder::TryRedirect(Operand value, const Access& to) {
  if (!own_.contains(value.value) || value.axes != to.view.axes || !to.extras.empty() ||
      value.value.getParentBlock() != scalars_.getBlock()) {
    return false;
  }
  mlir::Operation* view = value.value.getDefiningOp();
  view->setOperands(to.view.value.getDefiningOp()->getOperands());
  view->moveAfter(to.view.value.getDefiningOp());
  own_.erase(value.value);
  return true;
}

void TileBuilder::Store(Operand value, mlir::Type type, Spread address, Operand mask) {
  Access to = AccessAt(address, mask);
  const std::string name = TypeName(type);
  const bool is_on_device = SpaceOf(to.view) == Space::kDevice;
  if (!is_on_device && TryRedirect(value, to)) return;
  // A DMA to the device starts from the unified buffer.
  if (value.is_tile() && SpaceOf(value) == Space::kC && (is_on_device || to.extras.empty())) {
    if (!is_on_device) return Issue<DmaOp>(name, to.view.axes | value.axes, {to.view, value});
    const Operand drained = NewTile(type, value.axes);
    Issue<DmaOp>(name, value.axes, {drained, value});
    value = drained;
  }
  if (is_on_device && !value.is_tile()) value = Compute("move." + name, type, value);
  const bool is_indexed = !to.extras.empty();
  to.extras.insert(to.extras.begin(), {to.view, value});
  const Axes axes = to.view.axes | value.axes;
  is_on_device ? Issue<DmaOp>(name, axes, to.extras)
               : Issue<VectorOp>((is_indexed ? "scatter." : "move.") + name, axes, to.extras);
}

void TileBuilder::Fold(const std::string& mnemonic, Operand value, Spread address) {
  Issue<VectorOp>("fold_" + mnemonic, all_axes(), {AccessAt(address, {}).view, value});
}

void TileBuilder::Report(Operand mask, Operand value, int64_t field) {
  if (!mask.value) mask = {Int(1, 1)};
  Issue<VectorOp>("report.i64", mask.axes | value.axes, {mask, value, {Int(field)}});
}

}  // namespace pliant::codegen::scratchpad
