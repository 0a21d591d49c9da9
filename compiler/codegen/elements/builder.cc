#include "compiler/codegen/elements/builder.h"

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "shape_analysis/status.h"

namespace pliant::codegen {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;
namespace vector = mlir::vector;
using mlir::Type;

bool IsFloat(Type type) { return mlir::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(type)); }

uint32_t AlignmentOf(Type type) {
  const Type element = mlir::getElementTypeOrSelf(type);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() / 8 : sizeof(void*);
}

}  // namespace

Type ElementTypeOf(Value value) { return mlir::getElementTypeOrSelf(value); }

void RegisterKernelDialects(mlir::DialectRegistry& registry) {
  registry.insert<arith::ArithDialect, LLVM::LLVMDialect, mlir::math::MathDialect, scf::SCFDialect,
                  vector::VectorDialect>();
}

Builder::Builder(mlir::ModuleOp module, int lanes)
    : module_(module), ops_(module.getContext()), lanes_(lanes) {
  mlir::DialectRegistry registry;
  RegisterKernelDialects(registry);
  module.getContext()->appendDialectRegistry(registry);
  module.getContext()->loadAllAvailableDialects();
}

Type Builder::Pointer(unsigned address_space) {
  return LLVM::LLVMPointerType::get(ops_.getContext(), address_space);
}

void Builder::Need(const std::string& feature) {
  if (!feature.empty()) needs_.insert(feature);
}

Type Builder::Shaped(Type element, Value like) const {
  return IsVector(like) ? VectorOf(element) : element;
}

void Builder::Unify(Number& a, Number& b) {
  const Type element = a.value ? ElementTypeOf(a.value) : b.value ? ElementTypeOf(b.value) : I64();
  a.value = Constant(a, element);
  b.value = Constant(b, element);
  if (IsVector(a.value) || IsVector(b.value)) {
    a.value = Splat(a.value);
    b.value = Splat(b.value);
  }
}

Value Builder::Constant(Number number, Type element) {
  if (number.value) return number.value;
  if (IsFloat(element)) return Create<arith::ConstantOp>(ops_.getFloatAttr(element, number.real));
  const llvm::APInt bits(element.getIntOrFloatBitWidth(), number.integer, /*isSigned=*/true,
                         /*implicitTrunc=*/true);
  return Create<arith::ConstantOp>(ops_.getIntegerAttr(element, bits));
}

Value Builder::Apply(Binary op, Number a, Number b) {
  Unify(a, b);
  const Value x = a.value;
  const Value y = b.value;
  const bool real = IsFloat(x.getType());
  constexpr auto kFuse = arith::FastMathFlags::contract;
  switch (op) {
    case Binary::kAdd:
      return real ? Value(Create<arith::AddFOp>(x, y, kFuse)) : Create<arith::AddIOp>(x, y);
    case Binary::kSub:
      return real ? Value(Create<arith::SubFOp>(x, y)) : Create<arith::SubIOp>(x, y);
    case Binary::kMul:
      return real ? Value(Create<arith::MulFOp>(x, y, kFuse)) : Create<arith::MulIOp>(x, y);
    case Binary::kDiv:
      if (!rounds_exactly_ && ElementTypeOf(x).isF32()) return RefinedQuotient(x, y);
      return real ? Value(Create<arith::DivFOp>(x, y)) : Create<arith::DivSIOp>(x, y);
    case Binary::kExactAdd:
      return Create<arith::AddFOp>(x, y);
    case Binary::kExactMul:
      return Create<arith::MulFOp>(x, y);
    case Binary::kDivU:
      return Create<arith::DivUIOp>(x, y);
    case Binary::kRem:
      return Create<arith::RemSIOp>(x, y);
    case Binary::kRemU:
      return Create<arith::RemUIOp>(x, y);
    case Binary::kMin:
      return Create<arith::MinSIOp>(x, y);
    case Binary::kMax:
      return Create<arith::MaxSIOp>(x, y);
    case Binary::kMinU:
      return Create<arith::MinUIOp>(x, y);
    case Binary::kMaxU:
      return Create<arith::MaxUIOp>(x, y);
    case Binary::kAnd:
      return Create<arith::AndIOp>(x, y);
    case Binary::kOr:
      return Create<arith::OrIOp>(x, y);
    case Binary::kXor:
      return Create<arith::XOrIOp>(x, y);
    case Binary::kShl:
      return Create<arith::ShLIOp>(x, y);
    case Binary::kShr:
      return Create<arith::ShRSIOp>(x, y);
    case Binary::kShrU:
      return Create<arith::ShRUIOp>(x, y);
  }
  PLIANT_BUG("unknown binary op");
}

Value Builder::Neg(Value x) { return Create<arith::NegFOp>(x); }
Value Builder::Abs(Value x) { return Create<mlir::math::AbsFOp>(x); }
Value Builder::Sqrt(Value x) {
  const Value root = Create<mlir::math::SqrtOp>(x);
  return rounds_exactly_ ? root : Select(Less(x, 0), double{NAN}, root);
}
Value Builder::Floor(Value x) { return Create<mlir::math::FloorOp>(x); }
Value Builder::Ceil(Value x) { return Create<mlir::math::CeilOp>(x); }
Value Builder::Round(Value x) { return Create<mlir::math::RoundEvenOp>(x); }

Value Builder::Test(Compare op, Number a, Number b) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  constexpr F kForFloats[] = {F::OEQ, F::UNE, F::OLT, F::OLE, F::OLT, F::OLE};
  constexpr I kForIntegers[] = {I::eq, I::ne, I::slt, I::sle, I::ult, I::ule};
  const int which = static_cast<int>(op);
  Unify(a, b);
  if (IsFloat(a.value.getType())) return Create<arith::CmpFOp>(kForFloats[which], a.value, b.value);
  return Create<arith::CmpIOp>(kForIntegers[which], a.value, b.value);
}

Value Builder::Fma(Value a, Number b, Number c) {
  Number first = a;
  Unify(first, b);
  Unify(first, c);
  Unify(first, b);
  return Create<mlir::math::FmaOp>(first.value, b.value, c.value);
}

// Dekker's product. Halves of 12 bits multiply exactly.
Value Builder::CancellingFma(Value a, Number b, Value c) {
  if (rounds_exactly_) return Fma(a, b, c);
  Number first = a;
  Unify(first, b);
  const auto halves = [&](Value x) {
    const Value high = Bitcast(And(Bitcast(x, IntType(32)), -(1 << 12)), F32());
    return std::pair(high, Sub(x, high));
  };
  const auto [a_high, a_low] = halves(first.value);
  const auto [b_high, b_low] = halves(b.value);
  const Value product = Apply(Binary::kExactMul, first.value, b.value);
  Value lost = Fma(a_high, b_high, Neg(product));
  for (const auto& [x, y] : {std::pair(a_high, b_low), {a_low, b_high}, {a_low, b_low}})
    lost = Fma(x, y, lost);
  return Apply(Binary::kExactAdd, Apply(Binary::kExactAdd, product, c), lost);
}

// One step of Newton's method. Without it 41 / 41 may be below 1, and an index is its floor.
Value Builder::RefinedQuotient(Value x, Value y) {
  const auto times = [&](Value a, Number b) { return Apply(Binary::kExactMul, a, b); };
  // These scales keep the step, the remainder and the reciprocal from being denormal.
  const Value is_tiny = And(Less(Abs(x), times(Abs(y), 0x1p-64)), Less(Abs(x), 0x1p60));
  x = Select(is_tiny, times(x, 0x1p64), x);
  const Value up = Select(Less(Abs(x), 0x1p-90), Constant(0x1p40, F32()), 1);
  const Value scale = Select(Less(0x1p100, Abs(y)), 0x1p-32, up);
  x = times(x, scale);
  y = times(y, scale);
  const Value reciprocal =
      Create<arith::DivFOp>(IsVector(y) ? Splat(Constant(1, F32())) : Constant(1, F32()), y);
  const Value guess = times(x, reciprocal);
  const Value step = Create<arith::DivFOp>(CancellingFma(Neg(guess), y, x), y);
  const Value quotient =
      Select(Less(Abs(step), Abs(guess)), Apply(Binary::kExactAdd, guess, step), guess);
  return Select(is_tiny, times(quotient, 0x1p-64), quotient);
}

Value Builder::Select(Value condition, Number a, Number b) {
  Unify(a, b);
  if (!IsVector(condition)) return Create<arith::SelectOp>(condition, a.value, b.value);
  return Create<arith::SelectOp>(condition, Splat(a.value), Splat(b.value));
}

Value Builder::Convert(Value x, Type element, bool is_signed) {
  const Type from = ElementTypeOf(x);
  if (from == element) return x;
  const Type to = Shaped(element, x);
  const bool widens = element.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
  if (IsFloat(from) && IsFloat(to)) {
    return widens ? Value(Create<arith::ExtFOp>(to, x)) : Create<arith::TruncFOp>(to, x);
  }
  if (IsFloat(from)) {
    return is_signed ? Value(Create<arith::FPToSIOp>(to, x)) : Create<arith::FPToUIOp>(to, x);
  }
  if (IsFloat(to)) {
    return is_signed ? Value(Create<arith::SIToFPOp>(to, x)) : Create<arith::UIToFPOp>(to, x);
  }
  if (!widens) return Create<arith::TruncIOp>(to, x);
  return is_signed ? Value(Create<arith::ExtSIOp>(to, x)) : Create<arith::ExtUIOp>(to, x);
}

Value Builder::Bitcast(Value x, Type element) {
  return Create<arith::BitcastOp>(Shaped(element, x), x);
}

Value Builder::Regroup(Value x, Type element) {
  const auto from = mlir::cast<mlir::VectorType>(x.getType());
  const int64_t bits = from.getNumElements() * from.getElementTypeBitWidth();
  return Create<LLVM::BitcastOp>(
      mlir::VectorType::get(bits / element.getIntOrFloatBitWidth(), element), x);
}

Value Builder::Splat(Value x) {
  return IsVector(x) ? x : Create<vector::BroadcastOp>(VectorOf(x.getType()), x);
}

Value Builder::LaneNumbers(Type element) {
  llvm::SmallVector<mlir::Attribute> numbers;
  for (int lane = 0; lane < lanes_; ++lane) numbers.push_back(ops_.getIntegerAttr(element, lane));
  return Create<arith::ConstantOp>(
      mlir::DenseElementsAttr::get(mlir::cast<mlir::ShapedType>(VectorOf(element)), numbers));
}

Value Builder::FirstLanes(Value count) {
  return Less(LaneNumbers(IntType(32)), Convert(count, IntType(32)));
}

Value Builder::AnyLane(Value mask) {
  return IsVector(mask) ? Create<vector::ReductionOp>(vector::CombiningKind::OR, mask) : mask;
}

Value Builder::Lane(Value x, int lane) {
  return IsVector(x) ? Create<vector::ExtractOp>(x, int64_t{lane}) : x;
}

Value Builder::FromLanes(ValueRange scalars) {
  return Create<vector::FromElementsOp>(VectorOf(scalars.front().getType()), scalars);
}

Value Builder::Shuffle(Value a, Value b, llvm::ArrayRef<int64_t> picks) {
  return Create<vector::ShuffleOp>(a, b, picks);
}

Value Builder::AllLanesOr(Value mask) { return mask ? mask : Splat(Constant(1, IntType(1))); }

Value Builder::Address(Value base, Type element, Number offset) {
  const Value position = Constant(offset, I64());
  return Create<LLVM::GEPOp>(Shaped(base.getType(), position), element, base, ValueRange(position));
}

Value Builder::Load(Type type, Value address, Value mask, uint32_t alignment) {
  if (alignment == 0) alignment = AlignmentOf(type);
  if (!mlir::isa<mlir::VectorType>(type) || (!mask && !IsVector(address))) {
    return Create<LLVM::LoadOp>(type, address, alignment);
  }
  const Value zeros = Splat(Constant(0, mlir::getElementTypeOrSelf(type)));
  if (!IsVector(address)) return Create<LLVM::MaskedLoadOp>(type, address, mask, zeros, alignment);
  return Create<LLVM::masked_gather>(type, address, AllLanesOr(mask), ValueRange(zeros), alignment);
}

Value Builder::LoadInOrder(Type type, Value address) {
  return Create<LLVM::LoadOp>(type, address, AlignmentOf(type), /*isVolatile=*/true);
}

void Builder::Store(Value x, Value address, Value mask, uint32_t alignment) {
  if (alignment == 0) alignment = AlignmentOf(x.getType());
  if (IsVector(address)) {
    Create<LLVM::masked_scatter>(x, address, AllLanesOr(mask), alignment);
  } else if (mask && IsVector(x)) {
    Create<LLVM::MaskedStoreOp>(x, address, mask, alignment);
  } else {
    Create<LLVM::StoreOp>(x, address, alignment);
  }
}

void Builder::PrefetchToL2(Value address) {
  Create<LLVM::Prefetch>(address, /*rw=*/0U, /*hint=*/2U, /*cache=*/1U);
}

Value Builder::StackArray(Type element, int64_t count) {
  const Type array = LLVM::LLVMArrayType::get(element, count);
  return AtEntry(
      [&] { return Create<LLVM::AllocaOp>(Pointer(), array, Int(1), unsigned{kCacheLine}); });
}

Values Builder::For(Number begin, Number end, int64_t step, ValueRange carried, LoopBody body) {
  Unify(begin, end);
  auto loop = Create<scf::ForOp>(begin.value, end.value, Int(step), carried,
                                 [](mlir::OpBuilder&, mlir::Location, Value, ValueRange) {});
  const mlir::OpBuilder::InsertionGuard guard(ops_);
  ops_.setInsertionPointToStart(loop.getBody());
  Create<scf::YieldOp>(body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

void Builder::For(Number begin, Number end, int64_t step, llvm::function_ref<void(Value)> body) {
  For(begin, end, step, {}, [&](Value i, ValueRange) {
    body(i);
    return Values();
  });
}

void Builder::While(Value begin, Value end, llvm::function_ref<Value(Value)> body) {
  While(
      begin, [&](ValueRange at) { return Less(at[0], end); },
      [&](ValueRange at) { return Values{body(at[0])}; });
}

Values Builder::While(ValueRange start, llvm::function_ref<Value(ValueRange)> goes_on,
                      llvm::function_ref<Values(ValueRange)> body) {
  const auto in_region = [&](mlir::OpBuilder& region, auto emit) {
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    ops_.restoreInsertionPoint(region.saveInsertionPoint());
    emit();
  };
  auto loop = Create<scf::WhileOp>(
      start.getTypes(), start,
      [&](mlir::OpBuilder& region, mlir::Location, ValueRange at) {
        in_region(region, [&] { Create<scf::ConditionOp>(goes_on(at), at); });
      },
      [&](mlir::OpBuilder& region, mlir::Location, ValueRange at) {
        in_region(region, [&] { Create<scf::YieldOp>(body(at)); });
      });
  return loop.getResults();
}

void Builder::If(Value condition, llvm::function_ref<void()> then) {
  auto branch = Create<scf::IfOp>(condition, /*withElseRegion=*/false);
  const mlir::OpBuilder::InsertionGuard guard(ops_);
  ops_.setInsertionPointToStart(branch.thenBlock());
  then();
}

void Builder::IfLater(llvm::function_ref<void()> then, llvm::function_ref<Value()> condition) {
  auto branch = Create<scf::IfOp>(Constant(1, IntType(1)), /*withElseRegion=*/false);
  const mlir::OpBuilder::InsertionGuard guard(ops_);
  ops_.setInsertionPointToStart(branch.thenBlock());
  then();
  ops_.setInsertionPoint(branch);
  branch.getConditionMutable().assign(condition());
}

Value Builder::If(Value condition, llvm::function_ref<Value()> then,
                  llvm::function_ref<Value()> otherwise) {
  return Branch(condition, [&] { return Values{then()}; }, [&] { return Values{otherwise()}; })[0];
}

// Whether a result is a vector is known only once both sides exist.
Values Builder::Branch(Value condition, llvm::function_ref<Values()> then,
                       llvm::function_ref<Values()> otherwise) {
  std::unique_ptr<mlir::Block> sides[] = {std::make_unique<mlir::Block>(),
                                          std::make_unique<mlir::Block>()};
  Values results[2];
  {
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    for (int side : {0, 1}) {
      ops_.setInsertionPointToEnd(sides[side].get());
      results[side] = side == 0 ? then() : otherwise();
    }
    for (int side : {0, 1}) {
      ops_.setInsertionPointToEnd(sides[side].get());
      for (auto [own, other] : llvm::zip_equal(results[side], results[1 - side])) {
        if (IsVector(other)) own = Splat(own);
      }
      Create<scf::YieldOp>(results[side]);
    }
  }
  auto branch = Create<scf::IfOp>(ValueRange(results[0]).getTypes(), condition,
                                  /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (int side : {0, 1}) branch->getRegion(side).push_back(sides[side].release());
  return branch.getResults();
}

void Builder::Interleave(int count, llvm::function_ref<void(int)> part) {
  std::vector<mlir::Block> parts(count);
  for (int i = 0; i < count; ++i) {
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    ops_.setInsertionPointToEnd(&parts[i]);
    part(i);
  }
  while (!llvm::all_of(parts, [](mlir::Block& block) { return block.empty(); })) {
    for (mlir::Block& block : parts) {
      if (!block.empty()) block.front().moveBefore(ops_.getBlock(), ops_.getInsertionPoint());
    }
  }
}

mlir::Operation* Builder::Define(const std::string& name, Linkage linkage,
                                 mlir::TypeRange parameters, Type result,
                                 llvm::function_ref<Value(ValueRange)> body) {
  const mlir::OpBuilder::InsertionGuard guard(ops_);
  ops_.setInsertionPointToEnd(module_.getBody());
  const auto type = LLVM::LLVMFunctionType::get(
      result ? result : LLVM::LLVMVoidType::get(ops_.getContext()), llvm::to_vector(parameters));
  auto function = Create<LLVM::LLVMFuncOp>(name, type);
  functions_[name] = function;
  if (!body) return function;

  if (linkage != Linkage::kExported) {
    function.setLinkage(LLVM::Linkage::Internal);
    function.setNoInline(true);
    for (auto [i, parameter] : llvm::enumerate(parameters)) {
      if (parameter != Pointer()) continue;
      function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(), ops_.getUnitAttr());
    }
  }
  mlir::Block* const outer = std::exchange(entry_, function.addEntryBlock(ops_));
  ops_.setInsertionPointToEnd(entry_);
  Create<LLVM::ReturnOp>(body(entry_->getArguments()));
  entry_ = outer;
  return function;
}

void Builder::Erase(const std::string& name) {
  functions_.at(name)->erase();
  functions_.erase(name);
}

Value Builder::Call(const std::string& name, ValueRange arguments, Type result) {
  if (!IsDefined(name)) Define(name, Linkage::kExported, arguments.getTypes(), result, nullptr);
  return Create<LLVM::CallOp>(mlir::cast<LLVM::LLVMFuncOp>(functions_.at(name)), arguments)
      .getResult();
}

void Builder::CallPrivate(const std::string& name, ValueRange arguments,
                          llvm::function_ref<void(ValueRange)> body) {
  if (!IsDefined(name)) {
    Define(name, Linkage::kPrivate, arguments.getTypes(), {}, [&](ValueRange parameters) {
      body(parameters);
      return Value();
    });
  }
  Call(name, arguments);
}

Value Builder::CallIntrinsic(const std::string& name, ValueRange arguments, Type result) {
  const mlir::StringAttr intrinsic = ops_.getStringAttr(name);
  return (result ? Create<LLVM::CallIntrinsicOp>(result, intrinsic, arguments)
                 : Create<LLVM::CallIntrinsicOp>(intrinsic, arguments))
      .getResults();
}

Value Builder::AtEntry(llvm::function_ref<Value()> body) {
  const mlir::OpBuilder::InsertionGuard guard(ops_);
  ops_.setInsertionPointToStart(entry_);
  return body();
}

}  // namespace pliant::codegen
