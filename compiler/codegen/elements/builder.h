// Emits upstream arith, math, scf, vector and llvm ops, behind calls that take scalars and vectors
// alike. A value that is the same in all lanes stays a scalar until it meets a vector.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_BUILDER_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_BUILDER_H_

#include <cstdint>
#include <set>
#include <string>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant::codegen {

using mlir::Value;
using mlir::ValueRange;

using Values = llvm::SmallVector<mlir::Value>;

inline constexpr int64_t kCacheLine = 64;  // In bytes

// kAdd to kDiv take floats or signed integers. kAdd and kMul may fuse into an FMA, and their
// kExact forms, for floats, may not. The rest take integers.
enum class Binary {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kExactAdd,
  kExactMul,
  kDivU,
  kRem,
  kRemU,
  kMin,
  kMax,
  kMinU,
  kMaxU,
  kAnd,
  kOr,
  kXor,
  kShl,
  kShr,
  kShrU,
};
// Only kNe holds for NaN.
enum class Compare { kEq, kNe, kLt, kLe, kLtU, kLeU };

inline bool IsVector(mlir::Value value) { return mlir::isa<mlir::VectorType>(value.getType()); }
mlir::Type ElementTypeOf(mlir::Value value);

// An operand that may be written as a number, which takes the other operand's type.
struct Number {
  Number(mlir::Value v) : value(v) {}
  Number(int64_t n) : integer(n), real(static_cast<double>(n)) {}
  Number(int n) : Number(int64_t{n}) {}
  Number(double x) : real(x) {}
  mlir::Value value;
  int64_t integer = 0;
  double real = 0;
};

// The dialects that a Builder emits.
void RegisterKernelDialects(mlir::DialectRegistry& registry);

class Builder {
 public:
  // Loads the dialects that it needs. Every vector has lanes() lanes.
  Builder(mlir::ModuleOp module, int lanes);

  int lanes() const { return lanes_; }
  void set_lanes(int lanes) { lanes_ = lanes; }
  void set_rounds_exactly(bool fuses) { rounds_exactly_ = fuses; }
  mlir::Type IntType(int bits) { return ops_.getIntegerType(bits); }
  mlir::Type I64() { return IntType(64); }
  mlir::Type F16() { return ops_.getF16Type(); }
  mlir::Type BF16() { return ops_.getBF16Type(); }
  mlir::Type F32() { return ops_.getF32Type(); }
  mlir::Type F64() { return ops_.getF64Type(); }
  mlir::Type Pointer(unsigned address_space = 0);
  mlir::Type VectorOf(mlir::Type element) const { return mlir::VectorType::get(lanes_, element); }

  // Notes that the code uses a CPU feature, in LLVM's spelling. An empty one is none.
  void Need(const std::string& feature);
  const std::set<std::string>& needs() const { return needs_; }
  // Whether the target has AVX-512's conversion to bf16.
  bool narrows_to_bf16() const { return narrows_to_bf16_; }
  void set_narrows_to_bf16(bool narrows) { narrows_to_bf16_ = narrows; }
  // Whether it has AVX-512's x * 2^n.
  bool has_scalef() const { return has_scalef_; }
  void set_has_scalef(bool has) { has_scalef_ = has; }

  // Arithmetic.
  mlir::Value Constant(Number number, mlir::Type element);
  mlir::Value Int(int64_t value) { return Constant(value, I64()); }
  mlir::Value Apply(Binary op, Number a, Number b);
  mlir::Value Test(Compare op, Number a, Number b);
  mlir::Value Add(Number a, Number b) { return Apply(Binary::kAdd, a, b); }
  mlir::Value Sub(Number a, Number b) { return Apply(Binary::kSub, a, b); }
  mlir::Value Mul(Number a, Number b) { return Apply(Binary::kMul, a, b); }
  mlir::Value Div(Number a, Number b) { return Apply(Binary::kDiv, a, b); }
  mlir::Value Min(Number a, Number b) { return Apply(Binary::kMin, a, b); }
  mlir::Value Max(Number a, Number b) { return Apply(Binary::kMax, a, b); }
  mlir::Value And(Number a, Number b) { return Apply(Binary::kAnd, a, b); }
  mlir::Value Or(Number a, Number b) { return Apply(Binary::kOr, a, b); }
  mlir::Value Not(mlir::Value x) { return Apply(Binary::kXor, x, -1); }
  mlir::Value Less(Number a, Number b) { return Test(Compare::kLt, a, b); }
  mlir::Value Equal(Number a, Number b) { return Test(Compare::kEq, a, b); }
  mlir::Value IsNan(mlir::Value x) { return Test(Compare::kNe, x, x); }
  // Of a count and a positive number.
  mlir::Value CeilDiv(mlir::Value a, Number b) {
    return Apply(Binary::kDivU, Sub(Add(a, b), 1), b);
  }
  // These six take floats. Round takes a tie to the even neighbour.
  mlir::Value Neg(mlir::Value x);
  mlir::Value Abs(mlir::Value x);
  mlir::Value Sqrt(mlir::Value x);
  mlir::Value Floor(mlir::Value x);
  mlir::Value Ceil(mlir::Value x);
  mlir::Value Round(mlir::Value x);
  mlir::Value Fma(mlir::Value a, Number b, Number c);
  // The same for f32, where `c` nearly cancels the product, whose lowest bits therefore count.
  mlir::Value CancellingFma(mlir::Value a, Number b, mlir::Value c);
  mlir::Value Select(mlir::Value condition, Number a, Number b);
  // `is_signed` is about the integer side. A float that does not fit an integer gives poison.
  mlir::Value Convert(mlir::Value x, mlir::Type element, bool is_signed = true);
  mlir::Value Bitcast(mlir::Value x, mlir::Type element);
  // The bits of a vector as elements of another width, of which there are then more or fewer.
  mlir::Value Regroup(mlir::Value x, mlir::Type element);

  // Lanes.
  mlir::Value Splat(mlir::Value x);
  mlir::Value LaneNumbers(mlir::Type element);
  mlir::Value FirstLanes(mlir::Value count);  // A mask; `count` is at most lanes().
  mlir::Value AnyLane(mlir::Value mask);
  mlir::Value Lane(mlir::Value x, int lane);
  mlir::Value FromLanes(mlir::ValueRange scalars);
  mlir::Value Shuffle(mlir::Value a, mlir::Value b, llvm::ArrayRef<int64_t> picks);

  // Memory. A vector of addresses gathers or scatters. A null mask has all lanes, and lanes that
  // are masked off touch no memory and load as zero. An `alignment` of 0 is the element's.
  mlir::Value Address(mlir::Value base, mlir::Type element, Number offset);
  mlir::Value Offset(mlir::Value base, Number bytes) { return Address(base, IntType(8), bytes); }
  mlir::Value Load(mlir::Type type, mlir::Value address, mlir::Value mask = {},
                   uint32_t alignment = 0);
  // LLVM keeps such loads in order. It moves others together, whatever that costs in registers.
  mlir::Value LoadInOrder(mlir::Type type, mlir::Value address);
  void Store(mlir::Value x, mlir::Value address, mlir::Value mask = {}, uint32_t alignment = 0);
  void PrefetchToL2(mlir::Value address);
  mlir::Value StackArray(mlir::Type element, int64_t count);

  // Control flow.
  using LoopBody = llvm::function_ref<Values(mlir::Value, mlir::ValueRange)>;
  Values For(Number begin, Number end, int64_t step, mlir::ValueRange carried, LoopBody body);
  void For(Number begin, Number end, int64_t step, llvm::function_ref<void(mlir::Value)> body);
  // `body` returns the next position, which must be greater.
  void While(mlir::Value begin, mlir::Value end, llvm::function_ref<mlir::Value(mlir::Value)> body);
  // Gives the values that `body` has come to once `goes_on` no longer holds of them.
  Values While(mlir::ValueRange start, llvm::function_ref<mlir::Value(mlir::ValueRange)> goes_on,
               llvm::function_ref<Values(mlir::ValueRange)> body);
  void If(mlir::Value condition, llvm::function_ref<void()> then);
  // The same for a condition that is known only once `then` has been emitted.
  void IfLater(llvm::function_ref<void()> then, llvm::function_ref<mlir::Value()> condition);
  mlir::Value If(mlir::Value condition, llvm::function_ref<mlir::Value()> then,
                 llvm::function_ref<mlir::Value()> otherwise);
  // The same for any number of values.
  Values Branch(mlir::Value condition, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);

  // Emits `count` parts, none of which uses another's values or memory, and mixes their ops one for
  // one. A CPU looks too few instructions ahead to overlap long chains that follow each other.
  void Interleave(int count, llvm::function_ref<void(int)> part);

  // Functions. Only exported ones are visible outside, and may have pointer parameters that alias.
  // `body` returns the result, or null if `result` is. One may be defined in the midst of another.
  enum class Linkage { kExported, kPrivate };
  mlir::Operation* Define(const std::string& name, Linkage linkage, mlir::TypeRange parameters,
                          mlir::Type result,
                          llvm::function_ref<mlir::Value(mlir::ValueRange)> body);
  bool IsDefined(const std::string& name) const { return functions_.contains(name); }
  void Erase(const std::string& name);
  // Declares `name` as an outside function if it is not defined.
  mlir::Value Call(const std::string& name, mlir::ValueRange arguments, mlir::Type result = {});
  // Calls a private function that has no result. `body` defines it if this is the first call.
  void CallPrivate(const std::string& name, mlir::ValueRange arguments,
                   llvm::function_ref<void(mlir::ValueRange)> body);
  mlir::Value CallIntrinsic(const std::string& name, mlir::ValueRange arguments,
                            mlir::Type result = {});
  // Emits `body` at the end of `block`, which is in an op that only one target has.
  void Within(mlir::Block& block, llvm::function_ref<void()> body) {
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    ops_.setInsertionPointToEnd(&block);
    body();
  }
  // Emits `body` at the start of the current function.
  mlir::Value AtEntry(llvm::function_ref<mlir::Value()> body);

  // For an op that only one target has.
  template <typename Op, typename... Arguments>
  Op Create(Arguments&&... arguments) {
    return Op::create(ops_, ops_.getUnknownLoc(), std::forward<Arguments>(arguments)...);
  }

 private:
  mlir::Value RefinedQuotient(mlir::Value x, mlir::Value y);
  // Makes both values, of one type.
  void Unify(Number& a, Number& b);
  mlir::Type Shaped(mlir::Type element, mlir::Value like) const;
  mlir::Value AllLanesOr(mlir::Value mask);

  mlir::ModuleOp module_;
  mlir::OpBuilder ops_;
  int lanes_;
  bool rounds_exactly_ = true;
  bool narrows_to_bf16_ = false;
  bool has_scalef_ = false;
  std::set<std::string> needs_;
  mlir::Block* entry_ = nullptr;
  llvm::StringMap<mlir::Operation*> functions_;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_BUILDER_H_
