// Computes small integer and bool tensors as expressions, so that shape arithmetic needs no kernel.
#include <cstdint>
#include <vector>

#include "compiler/onnx/emit/builder.h"
#include "ir/indexing.h"
#include "shape_analysis/substitute.h"

namespace pliant::onnx {
namespace {

using Index = std::vector<int64_t>;

// Arithmetic that overflows when every symbol has this value is taken to wrap on purpose.
constexpr int64_t kOrdinarySize = 4096;

Index Unflatten(int64_t position, const Index& dims) {
  Index index(dims.size());
  for (int64_t axis = std::ssize(dims) - 1; axis >= 0; --axis) {
    index[axis] = position % dims[axis];
    position /= dims[axis];
  }
  return index;
}

struct Known {
  // Null if out of bounds.
  Expr At(const Index& index) const {
    int64_t position = 0;
    for (auto [i, dim] : llvm::zip_equal(index, dims)) {
      if (i < 0 || i >= dim) return {};
      position = position * dim + i;
    }
    return elements[position];
  }

  Index dims;
  Dims elements;
};

// Each method gives null where it cannot tell.
class Evaluator {
 public:
  Evaluator(Builder& builder, mlir::Operation* op, std::vector<Known> operands)
      : builder_(builder),
        op_(op),
        dtype_(ir::DTypeOf(op->getResult(0))),
        operands_(std::move(operands)) {}

  Expr At(int64_t position, const Index& index) {
    if (auto dim = mlir::dyn_cast<ir::DimOp>(op_)) return dim.getValue();
    if (auto iota = mlir::dyn_cast<ir::IotaOp>(op_)) return builder_.Int(index[iota.getAxis()]);
    if (mlir::isa<ir::ReshapeOp>(op_)) return operands_[0].elements[position];
    if (ir::IsView(op_) || ir::Selects(op_)) return SelectedAt(index);
    if (auto map = mlir::dyn_cast<ir::MapOp>(op_)) return Wrap(MapAt(map.getKind(), position));
    if (auto op = mlir::dyn_cast<ir::GatherOp>(op_)) return GatherAt(op, position, index);
    if (auto op = mlir::dyn_cast<ir::ReduceOp>(op_)) return ReduceAt(op, index);
    return {};
  }

 private:
  Expr SelectedAt(const Index& index) {
    const ir::Indexing indexing(builder_.facts());
    ir::Index wanted;
    for (int64_t i : index) wanted.push_back(builder_.Int(i));
    for (mlir::OpOperand& operand : op_->getOpOperands()) {
      Index source;
      for (Expr i : indexing.OperandIndex(operand, wanted)) {
        if (!i.constant()) return {};
        source.push_back(*i.constant());
      }
      if (const Expr element = operands_[operand.getOperandNumber()].At(source)) return element;
    }
    return {};
  }

  Expr GatherAt(ir::GatherOp op, int64_t position, const Index& index) {
    Index source;
    int next = 1;
    for (auto [axis, dim] : llvm::zip_equal(op.getSources(), operands_[0].dims)) {
      const std::optional<int64_t> i =
          axis >= 0 ? index[axis] : operands_[next++].elements[position].constant();
      if (!i) return {};
      source.push_back(*i < 0 && !op.getNonnegative() ? *i + dim : *i);
    }
    return operands_[0].At(source);
  }

  Expr ReduceAt(ir::ReduceOp op, const Index& index) {
    Expr total;
    for (auto [position, element] : llvm::enumerate(operands_[0].elements)) {
      Index target = Unflatten(position, operands_[0].dims);
      for (int64_t axis : op.getAxes()) target[axis] = 0;
      if (target != index) continue;
      total = total ? Wrap(Combine(op.getKind(), total, element)) : element;
      if (!total) return {};
    }
    return total;
  }

  static Expr Combine(ReduceKind kind, Expr a, Expr b) {
    if (kind == ReduceKind::kSum) return a + b;
    if (kind == ReduceKind::kProduct) return a * b;
    return kind == ReduceKind::kMin ? shape::Min(a, b) : shape::Max(a, b);
  }

  Expr MapAt(MapKind kind, int64_t position) {
    const Expr a = operands_.front().elements[position];
    const Expr b = operands_.back().elements[position];
    const bool is_bool = dtype_ == DType::kBool;
    switch (kind) {
      case MapKind::kCast:
        return is_bool ? shape::NotEqual(a, 0) : a;
      case MapKind::kNeg:
        return -a;
      case MapKind::kAbs:
        return shape::Max(a, -a);
      case MapKind::kAdd:
        return a + b;
      case MapKind::kSub:
        return a - b;
      case MapKind::kMul:
        return a * b;
      case MapKind::kDiv:
      case MapKind::kRem:
      case MapKind::kMod:
        return Divide(kind, a, b);
      case MapKind::kMin:
        return shape::Min(a, b);
      case MapKind::kMax:
        return shape::Max(a, b);
      case MapKind::kNot:
        return is_bool ? shape::Not(a) : Expr();
      case MapKind::kAnd:
        return is_bool ? shape::And(a, b) : Expr();
      case MapKind::kOr:
        return is_bool ? shape::Or(a, b) : Expr();
      case MapKind::kXor:
        return is_bool ? shape::NotEqual(a, b) : Expr();
      case MapKind::kEq:
        return shape::Equal(a, b);
      case MapKind::kLt:
        return shape::Less(a, b);
      case MapKind::kLe:
        return shape::LessEqual(a, b);
      case MapKind::kSelect:
        return shape::Select(a, operands_[1].elements[position], b);
      default:
        return {};
    }
  }

  Expr Divide(MapKind kind, Expr a, Expr b) {
    builder_.Require(shape::NotEqual(b, 0), "divides {0} by zero", a);
    if (kind == MapKind::kMod) return shape::Mod(a, b);
    const Expr quotient = shape::TruncDiv(a, b);
    return kind == MapKind::kDiv ? quotient : a - quotient * b;
  }

  // Brings an exact result into the range of the dtype, as a kernel would.
  Expr Wrap(Expr exact) {
    if (!exact) return {};
    exact = builder_.Simplify(exact);
    shape::Assignment sizes;
    for (Expr symbol : exact.symbols()) sizes[symbol] = kOrdinarySize;
    const std::optional<int64_t> ordinary = shape::Evaluate(exact, sizes);
    if (!ordinary) return {};
    if (dtype_ == DType::kI64 || dtype_ == DType::kBool) return exact;
    if (dtype_ == DType::kU64) return builder_.facts().RangeOf(exact).min >= 0 ? exact : Expr();

    const int64_t span = int64_t{1} << ir::BitWidth(dtype_);
    const int64_t min = ir::IsSignedInteger(dtype_) ? -span / 2 : 0;
    const shape::Range range = builder_.facts().RangeOf(exact);
    if (range.min >= min && range.max < min + span) return exact;
    // Some exporters do all their shape arithmetic in int32, and a modulo would hide every dim.
    if (dtype_ == DType::kI32 && *ordinary >= min && *ordinary < min + span &&
        llvm::all_of(
            exact.symbols(),
            [](Expr symbol) { return symbol.symbol_kind() == shape::SymbolKind::kDim; })) {
      const auto expect = [&](Expr fits) {
        return builder_.Expect(fits, builder_.Int(1),
                               "computes the size {0}, which does not fit in int32", exact);
      };
      if (expect(shape::LessEqual(min, exact)) && expect(shape::Less(exact, min + span)))
        return exact;
    }
    const Expr wrapped = shape::Mod(exact - min, span) + min;
    return wrapped.kind() == shape::ExprKind::kUndefined ? Expr() : wrapped;
  }

  Builder& builder_;
  mlir::Operation* op_;
  DType dtype_;
  std::vector<Known> operands_;
};

}  // namespace

std::optional<Dims> EvaluateSymbolically(Builder& builder, mlir::Operation* op) {
  const ir::TensorType type = ir::TypeOf(op->getResult(0));
  if (ir::IsFloat(type.getDtype())) return std::nullopt;
  std::vector<Known> operands;
  for (mlir::Value operand : op->getOperands()) {
    std::optional<Dims> elements = builder.ElementsOf(operand);
    if (!elements) return std::nullopt;
    operands.push_back({*ir::TypeOf(operand).staticDims(), *std::move(elements)});
  }
  Evaluator evaluator(builder, op, std::move(operands));
  const Index dims = *type.staticDims();
  Dims elements(*type.elementCount().constant());
  for (auto [position, element] : llvm::enumerate(elements)) {
    element = evaluator.At(position, Unflatten(position, dims));
    if (!element) return std::nullopt;
  }
  return elements;
}

}  // namespace pliant::onnx
