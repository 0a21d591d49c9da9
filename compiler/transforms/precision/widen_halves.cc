// Keeps f16 and bf16 values in f32 between operators.
//
// A 16-bit value has up to three forms, and each use reads one of them:
//
//   narrow   The value itself, in 16 bits. The model's outputs read it.
//   wide     An f32 that was never rounded to 16 bits. Arithmetic reads it.
//   recast   An f32 that was rounded only where the model cast it to 16 bits. The model's own casts
//            read it, so that a cast to 16 bits and back still rounds.
//
// Inputs and constants, and what is only moved out of them, have just the narrow form. A table of
// embeddings therefore stays in 16 bits. The forms that nothing reads are left as dead code.
#include <vector>

#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/state/state.h"

namespace pliant::transforms {
namespace {

bool IsHalf(Value value) { return ir::IsHalf(ir::DTypeOf(value)); }

bool OnlyLeavesTheModel(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation* user) {
    return mlir::isa<ir::YieldOp>(user) && mlir::isa<ir::ModelOp>(user->getParentOp());
  });
}

// The ops that a block has now, without those that widening adds.
std::vector<Operation*> OpsOf(mlir::Block& block) {
  std::vector<Operation*> ops;
  for (Operation& op : block.without_terminator()) ops.push_back(&op);
  return ops;
}

class Widener {
 public:
  explicit Widener(mlir::MLIRContext* context) : builder_(context) {}

  void Visit(const std::vector<Operation*>& ops) {
    for (Operation* op : ops) {
      builder_.setInsertionPoint(op);
      auto map = mlir::dyn_cast<ir::MapOp>(op);
      if (auto branch = mlir::dyn_cast<ir::IfOp>(op)) {
        VisitIf(branch);
      } else if (auto loop = mlir::dyn_cast<ir::LoopOp>(op)) {
        VisitLoop(loop);
      } else if (map && map.getKind() == MapKind::kCast) {
        VisitCast(map);
      } else if (map ? map.getKind() != MapKind::kSelect : mlir::isa<ir::ArgSortOp>(op)) {
        Read(op, wide_);
        Retype(op->getResult(0));
      } else if (mlir::isa<ir::Primitive>(op) && IsHalf(op->getResult(0)) && !WritesCache(op)) {
        Move(op, wide_);
        // ONNX Runtime computes a Where in f32, so a cast before one does not round.
        if (!map) {
          Move(op, recast_);
        } else if (const Value wide = wide_.lookup(map)) {
          recast_[map] = wide;
        }
      }
    }
  }

 private:
  // By the narrow form. Where there is no entry, the form is the narrow one converted to f32.
  using Forms = llvm::DenseMap<Value, Value>;

  Value Cast(Value value, DType dtype, mlir::Location location) {
    return ir::MapOp::create(builder_, location, ir::TypeOf(value).withDtype(dtype), MapKind::kCast,
                             value);
  }

  void Read(mlir::OpOperand& operand, const Forms& forms) {
    if (!IsHalf(operand.get())) return;
    builder_.setInsertionPoint(operand.getOwner());
    const Value form = forms.lookup(operand.get());
    operand.set(form ? form : Cast(operand.get(), DType::kF32, operand.getOwner()->getLoc()));
  }

  void Read(Operation* op, const Forms& forms) {
    for (mlir::OpOperand& operand : op->getOpOperands()) Read(operand, forms);
  }

  // Makes a 16-bit `value` an f32, from which its users get a new narrow form.
  void Retype(Value value) {
    if (!IsHalf(value)) return;
    const DType dtype = ir::DTypeOf(value);
    value.setType(ir::TypeOf(value).withDtype(DType::kF32));
    builder_.setInsertionPointAfterValue(value);
    const Value narrow = Cast(value, dtype, value.getLoc());
    value.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
    wide_[narrow] = value;
    recast_[narrow] = value;
  }

  // An op that only moves or chooses elements does so in each form that an operand has.
  void Move(Operation* op, Forms& forms) {
    const auto has_form = [&](Value operand) { return forms.contains(operand); };
    if (llvm::none_of(op->getOperands(), has_form)) return;
    builder_.setInsertionPoint(op);
    Operation* copy = builder_.clone(*op);
    Read(copy, forms);
    Value result = copy->getResult(0);
    result.setType(ir::TypeOf(result).withDtype(DType::kF32));
    forms[op->getResult(0)] = result;
  }

  void VisitCast(ir::MapOp cast) {
    const bool is_the_models = !cast.getRelaxed();
    cast.setRelaxed(false);
    Read(cast, is_the_models ? recast_ : wide_);
    if (!IsHalf(cast)) return;
    const Value wide = Cast(cast.getInputs().front(), DType::kF32, cast.getLoc());
    wide_[cast] = wide;
    if (!is_the_models) recast_[cast] = wide;
  }

  void VisitIf(ir::IfOp branch) {
    llvm::SmallVector<Operation*, 2> yields;
    for (mlir::Region& region : branch->getRegions()) {
      Visit(OpsOf(region.front()));
      yields.push_back(region.front().getTerminator());
    }
    for (mlir::OpResult result : branch.getResults()) {
      const unsigned i = result.getResultNumber();
      const auto computes = [&](Operation* yield) {
        return recast_.contains(yield->getOperand(i));
      };
      if (llvm::none_of(yields, computes) || OnlyLeavesTheModel(result)) continue;
      for (Operation* yield : yields) Read(yield->getOpOperand(i), recast_);
      Retype(result);
    }
  }

  void VisitLoop(ir::LoopOp loop) {
    mlir::Block& body = loop.getBodyRegion().front();
    Read(loop, recast_);
    const std::vector<Operation*> ops = OpsOf(body);
    for (Value carried : body.getArguments()) Retype(carried);
    Visit(ops);
    Read(body.getTerminator(), recast_);
    for (Value result : loop.getResults()) Retype(result);
  }

  mlir::OpBuilder builder_;
  Forms wide_;
  Forms recast_;
};

}  // namespace

void WidenHalves(ir::ModelOp model) { Widener(model.getContext()).Visit(OpsOf(*model.getBody())); }

}  // namespace pliant::transforms
