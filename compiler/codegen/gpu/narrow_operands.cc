#include "compiler/codegen/gpu/narrow_operands.h"

#include <optional>
#include <utility>
#include <vector>

#include "compiler/codegen/library_operands.h"
#include "compiler/padding/ranges/lengths.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/precision/operand_rounding.h"
#include "ir/data.h"
#include "ir/shape_facts.h"
#include "ir/softmax.h"
#include "ir/widening.h"
#include "llvm/ADT/APFloat.h"

namespace pliant::codegen::gpu {
namespace {

using ir::DType;
using ir::MapKind;
using mlir::Operation;
using mlir::Value;
using padding::Bounds;
using transforms::Rounding;

// How far a value is followed. A limit keeps the pass linear.
constexpr int kMostSteps = 32;

// Bounds on the finite elements of each value. Rounding keeps NaN and the infinities as they are.
class Magnitudes {
 public:
  explicit Magnitudes(ir::ModelOp model)
      : facts_(model), ranges_(facts_.global(), constants_, padding::Rigor::kCoarse) {
    const shape::ConstraintGraph* scope = &facts_.global();
    model.getBody()->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
      if (auto next = mlir::dyn_cast<ir::ContinueOp>(op)) return AddParts(next);
      if (op->getNumResults() != 1 || mlir::isa<ir::ConstantOp>(op)) return;
      if (std::exchange(scope, &facts_.At(op)) != &facts_.At(op)) ranges_.set_facts(*scope);
      Add(op);
    });
  }

  bool FitsF16(Value value) const { return ranges_.Of(value).magnitude() <= kGreatest; }

 private:
  static inline const double kGreatest = padding::FormatOf(DType::kF16).greatest;

  void Add(Operation* op) {
    ranges_.Add(op);
    const Value value = op->getResult(0);
    ranges_.Narrow(value, ir::DTypeOf(value) == DType::kF16 ? Bounds::Within(kGreatest) : Bounds());
    auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
    if (!matmul) return;
    const Bounds right = ranges_.Of(matmul.getRhs());
    if (IsDistribution(matmul.getLhs())) {
      ranges_.Narrow(value, Bounds::Within(right.magnitude()));
    } else if (right.IsFinite() && ranges_.Of(matmul.getLhs()).IsFinite() &&
               constants_.WeightsOf(matmul) != nullptr) {
      const double terms = ranges_.MostElements(ir::DimsOf(matmul.getLhs()).back());
      ranges_.Narrow(value, Bounds::Within(padding::GreatestLengthProduct(matmul, ranges_) *
                                           padding::SumGrowth(terms, DType::kF32)));
    }
  }

  // What a loop stacks or concatenates has the bounds of its parts.
  void AddParts(ir::ContinueOp next) {
    auto loop = mlir::cast<ir::LoopOp>(next->getParentOp());
    for (size_t i = loop.getInits().size(); i < loop.getNumResults(); ++i)
      ranges_.Narrow(loop.getResult(i), ranges_.Of(next.getValues()[i]));
  }

  // Whether each row has no negative element, and adds up to at most 1, however long it is.
  bool IsDistribution(Value value) const {
    const shape::Expr length = ir::DimsOf(value).back();
    for (int step = 0; step < kMostSteps; ++step) {
      Operation* op = value.getDefiningOp();
      if (ir::MapOp select = ir::MapOfKind(value, MapKind::kSelect)) {
        const bool first_is_zero = ranges_.Of(select.getInputs()[1]).Is(0);
        if (!first_is_zero && !ranges_.Of(select.getInputs()[2]).Is(0)) return false;
        value = select.getInputs()[first_is_zero ? 2 : 1];
      } else if (mlir::isa_and_nonnull<ir::ReshapeOp, ir::BroadcastOp>(op) ||
                 ir::MapOfKind(value, MapKind::kCast)) {
        value = op->getOperand(0);
        const llvm::ArrayRef<shape::Expr> dims = ir::DimsOf(value);
        if (!ir::IsFloat(ir::DTypeOf(value)) || dims.empty() || dims.back() != length) return false;
      } else {
        break;
      }
    }
    ir::ReduceOp sum = ir::AppliedReduction(value, MapKind::kDiv, ir::ReduceKind::kSum);
    return sum && llvm::is_contained(sum.getAxes(), sum.getType().rank() - 1) &&
           ranges_.Of(sum.getInput()).low >= 0;
  }

  const ir::ShapeFacts facts_;
  padding::Constants constants_;
  padding::Ranges ranges_;
};

bool AllFit(ir::DataAttr data, DType half) {
  const llvm::fltSemantics& format =
      half == DType::kF16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
  for (int64_t i = 0; i < ir::ElementCount(data); ++i) {
    llvm::APFloat number(ir::FloatAt(data, i));
    bool lost = false;
    number.convert(format, llvm::APFloat::rmNearestTiesToEven, &lost);
    if (lost) return false;
  }
  return true;
}

// Whether every element of `value` is also one of `half`.
bool HoldsOnly(Value value, DType half) {
  value = ir::BehindViews(value);
  if (ir::DTypeOf(value) != DType::kF32) return ir::DTypeOf(value) == half;
  if (auto constant = value.getDefiningOp<ir::ConstantOp>())
    return AllFit(constant.getData(), half);
  ir::MapOp cast = ir::MapOfKind(value, MapKind::kCast);
  return cast && ir::DTypeOf(cast.getInputs()[0]) == half;
}

Rounding Choose(ir::MatmulOp matmul, bool allow_tf32, llvm::function_ref<bool(Value)> fits_f16) {
  for (const Rounding exact : {Rounding::kF16, Rounding::kBF16}) {
    const DType half = transforms::StorageOf(exact);
    if (HoldsOnly(matmul.getLhs(), half) && HoldsOnly(matmul.getRhs(), half)) return exact;
  }
  // An outer product gains nothing. It is how a rotary embedding makes angles of large positions.
  if (ir::DimsOf(matmul.getLhs()).back().Is(1)) return Rounding::kNone;
  const Rounding allowed = transforms::RoundingOf(matmul);
  if (allowed == Rounding::kF16) {
    const auto fits = [&](Value x) { return HoldsOnly(x, DType::kF16) || fits_f16(x); };
    return fits(matmul.getLhs()) && fits(matmul.getRhs()) ? allowed : Rounding::kTf32;
  }
  if (allowed != Rounding::kNone) return allowed;
  if (matmul.getPrecision() != ir::Precision::kFull) return Rounding::kBF16;
  return allow_tf32 ? Rounding::kTf32 : Rounding::kNone;
}

// Casts values where they are computed, so that whatever only moves them moves 16 bits.
class Narrower {
 public:
  explicit Narrower(DType half) : half_(half) {}

  Value Narrowed(Value value, int steps = kMostSteps) {
    if (ir::DTypeOf(value) == half_) return value;
    if (const Value known = narrowed_.lookup(value)) return known;
    Operation* op = value.getDefiningOp();
    if (ir::MapOfKind(value, MapKind::kCast) && ir::DTypeOf(op->getOperand(0)) == half_)
      return op->getOperand(0);
    mlir::OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    const ir::TensorType type = ir::TypeOf(value).withDtype(half_);
    if (steps == 0 || op == nullptr || !(ir::IsView(op) || ir::Selects(op))) {
      return narrowed_[value] =
                 ir::MapOp::create(builder, value.getLoc(), type, MapKind::kCast, value);
    }
    Operation* copy = builder.clone(*op);
    for (mlir::OpOperand& operand : copy->getOpOperands())
      operand.set(Narrowed(operand.get(), steps - 1));
    copy->getResult(0).setType(type);
    return narrowed_[value] = copy->getResult(0);
  }

 private:
  const DType half_;
  llvm::DenseMap<Value, Value> narrowed_;
};

// Leaves the marks of `mark-half-results` on the activations that cannot overflow. What comes
// before the first 16-bit matmul, such as positions and masks, is small and may need its precision.
void KeepSafeMarks(ir::ModelOp model, llvm::function_ref<bool(Value)> fits_f16) {
  llvm::DenseSet<Operation*> activations;
  const auto is_activation = [&](Value x) { return activations.contains(x.getDefiningOp()); };
  model.walk([&](Operation* op) {
    auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
    if (llvm::any_of(op->getOperands(), is_activation) ||
        (matmul && transforms::RoundingOf(matmul) != Rounding::kNone)) {
      activations.insert(op->hasTrait<mlir::OpTrait::IsTerminator>() ? op->getParentOp() : op);
    }
    const DType half = transforms::StorageOfResult(op);
    if (!ir::IsHalf(half)) return;
    if (!activations.contains(op) || (half == DType::kF16 && !fits_f16(op->getResult(0))))
      transforms::KeepResultWide(op);
  });
}

// Two values that are equal must stay so, although only one of them may go to memory. So this takes
// the marks off all that a comparison of two tensors sees, back to the last matmuls.
void KeepComparedValuesWide(ir::ModelOp model) {
  llvm::SetVector<Operation*> seen;
  model.walk([&](ir::MapOp map) {
    const mlir::ValueRange sides = map.getInputs();
    if (sides.size() == 2 && ir::DTypeOf(map) == DType::kBool &&
        ir::IsFloat(ir::DTypeOf(sides[0])) && sides[0] != sides[1] && !ir::SplatOf(sides[0]) &&
        !ir::SplatOf(sides[1])) {
      seen.insert(map);
    }
  });
  for (size_t i = 0; i < seen.size(); ++i) {
    transforms::KeepResultWide(seen[i]);
    if (mlir::isa<ir::MatmulOp>(seen[i])) continue;
    for (const Value operand : seen[i]->getOperands()) {
      if (Operation* source = operand.getDefiningOp()) seen.insert(source);
    }
  }
}

// Has a loop give in 16 bits each concatenated result that is only rounded afterwards.
void NarrowParts(ir::LoopOp loop) {
  for (mlir::OpResult result : loop.getResults()) {
    if (!loop.Concatenates(result) || !result.hasOneUse()) continue;
    auto cast = mlir::dyn_cast<ir::MapOp>(*result.user_begin());
    if (!cast || cast.getKind() != MapKind::kCast || !ir::IsHalf(ir::DTypeOf(cast))) continue;
    mlir::OpOperand& part = loop.getBody()->getTerminator()->getOpOperand(result.getResultNumber());
    if (ir::DTypeOf(result) != DType::kF32) continue;
    part.set(Narrower(ir::DTypeOf(cast)).Narrowed(part.get()));
    result.setType(cast.getType());
    cast.replaceAllUsesWith(Value(result));
    cast.erase();
  }
}

// Returns whether it changed an operand.
bool NarrowOperands(ir::ModelOp model, bool allow_tf32) {
  std::vector<ir::MatmulOp> matmuls;
  {
    std::optional<Magnitudes> magnitudes;  // It reads every weight, so it waits to be needed.
    const auto fits_f16 = [&](Value value) {
      return (magnitudes ? *magnitudes : magnitudes.emplace(model)).FitsF16(value);
    };
    model.walk([&](ir::MatmulOp matmul) {
      if (ir::DTypeOf(matmul) != DType::kF32) return;
      const Rounding rounding = Choose(matmul, allow_tf32, fits_f16);
      transforms::SetRounding(matmul, rounding);
      if (ir::IsHalf(transforms::StorageOf(rounding))) matmuls.push_back(matmul);
    });
    KeepComparedValuesWide(model);
    KeepSafeMarks(model, fits_f16);
  }
  Narrower to_f16(DType::kF16);
  Narrower to_bf16(DType::kBF16);
  for (ir::MatmulOp matmul : matmuls) {
    const DType half = transforms::StorageOf(transforms::RoundingOf(matmul));
    Narrower& narrower = half == DType::kF16 ? to_f16 : to_bf16;
    matmul.getLhsMutable().assign(narrower.Narrowed(matmul.getLhs()));
    // Quantised weights stay as they are, and the kernel rounds what it makes of them.
    if (!ir::IsWidenedConstant(matmul.getRhs()) || HoldsOnly(matmul.getRhs(), half))
      matmul.getRhsMutable().assign(narrower.Narrowed(matmul.getRhs()));
  }
  if (matmuls.empty()) return false;
  transforms::RemoveDeadCode(model);
  for (auto branch : model.getBody()->getOps<ir::IfOp>())
    llvm::for_each(branch.getThenRegion().getOps<ir::LoopOp>(), NarrowParts);
  return true;
}

void NarrowBias(ir::MatmulOp matmul) {
  const DType half = ir::DTypeOf(matmul.getLhs());
  ir::MapOp add = ir::IsHalf(half) ? OnlyUser(matmul, MapKind::kAdd) : nullptr;
  ir::MapOp result = add ? OnlyUser(add, MapKind::kCast) : nullptr;
  if (!result || ir::DTypeOf(result) != half) return;
  for (mlir::OpOperand& term : add->getOpOperands()) {
    auto rows = term.get().getDefiningOp<ir::BroadcastOp>();
    auto bias = rows ? rows.getInput().getDefiningOp<ir::ConstantOp>() : nullptr;
    if (!bias || !AllFit(bias.getData(), half)) continue;
    std::vector<double> elements(ir::ElementCount(bias.getData()));
    for (auto [i, element] : llvm::enumerate(elements)) element = ir::FloatAt(bias.getData(), i);
    mlir::OpBuilder builder(add);
    const Value narrow =
        ir::ConstantOp::create(builder, bias.getLoc(), bias.getType().withDtype(half),
                               ir::FloatData(add.getContext(), half, elements));
    const Value wide =
        ir::MapOp::create(builder, bias.getLoc(), bias.getType(), MapKind::kCast, narrow);
    term.set(ir::BroadcastTo(builder, rows.getLoc(), wide, ir::DimsOf(rows)));
  }
}

}  // namespace

std::unique_ptr<mlir::Pass> CreateNarrowBiasesPass() {
  const auto narrow = [](ir::ModelOp model) {
    model.walk(NarrowBias);
    transforms::RemoveDeadCode(model);
    return false;
  };
  return transforms::CreateRewritePass("narrow-biases", "Store a 16-bit layer's bias in 16 bits",
                                       narrow);
}

std::unique_ptr<mlir::Pass> CreateNarrowOperandsPass(bool allow_tf32) {
  return transforms::CreateRewritePass(
      "narrow-operands", "Round the operands of matmuls where that is allowed and safe",
      [=](ir::ModelOp model) { return NarrowOperands(model, allow_tf32); });
}

}  // namespace pliant::codegen::gpu
