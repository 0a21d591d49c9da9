// Emits IR for one ONNX node at a time, and keeps what is known at that point of the model.
#ifndef PLIANT_COMPILER_ONNX_EMIT_BUILDER_H_
#define PLIANT_COMPILER_ONNX_EMIT_BUILDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "compiler/limits.h"
#include "compiler/onnx/assumptions.h"
#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "shape_analysis/constraint_graph.h"
#include "shape_analysis/substitute.h"

namespace pliant::onnx {

using ir::DType;
using ir::MapKind;
using ir::ReduceKind;
using shape::Dims;
using shape::Expr;
using shape::Operand;

class Builder;

// Past this, a size or an element gets a symbol of its own, which keeps the work on shapes linear.
inline constexpr int kMostPartsOfAKeptFormula = 64;

// An IR value with its builder, so that formulas read as formulas. A default one is null.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Builder& builder, mlir::Value value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  mlir::Value value() const { return value_; }
  ir::TensorType type() const { return ir::TypeOf(value_); }
  DType dtype() const { return type().getDtype(); }
  llvm::ArrayRef<Expr> dims() const { return type().getDims(); }
  int64_t rank() const { return type().rank(); }
  // A negative axis counts from the end.
  Expr dim(int64_t axis) const { return type().dim(axis < 0 ? axis + rank() : axis); }
  Dims DimsWith(int64_t axis, Expr size) const {
    return type().withDim(axis < 0 ? axis + rank() : axis, size).getDims();
  }

 private:
  Builder* builder_ = nullptr;
  mlir::Value value_;
};

using Tensors = std::vector<Tensor>;

llvm::SmallVector<mlir::Value> ValuesOf(llvm::ArrayRef<Tensor> tensors);

// What holds in one block and in the blocks inside it.
struct Scope {
  Scope(mlir::Block& block, const shape::ConstraintGraph& known, const Scope* outer = nullptr)
      : block(&block), facts(known), parent(outer) {}

  // Whether `expr` uses a symbol that means nothing outside this block.
  bool Owns(Expr expr) const;

  mlir::Block* block;
  shape::ConstraintGraph facts;
  const Scope* parent;
  Dims symbols;
  Expr iteration;                         // Set for the body of a loop.
  absl::flat_hash_map<Expr, Expr> names;  // What NameOf has given
  // Of small integer and bool tensors. A bool is a condition.
  llvm::DenseMap<mlir::Value, Dims> elements;
  // Of the other small tensors that come from constants alone.
  llvm::DenseMap<mlir::Value, ir::DataAttr> data;
};

// A requirement that no call which gets this far can meet.
struct Contradiction {
  absl::Status status;
  std::string origin;
  std::string message;
  Dims values;
};

// Lets a question of one node, in the scope `at`, become a branch. Settle then sets `condition`,
// and gives the node up: it leaves a contradiction, and a scope that is thrown away.
struct Fork {
  const Scope* at = nullptr;
  Expr condition;
  mlir::Block block;
  std::optional<Scope> discarded;
};

// The first contradiction sticks. Emitting more IR after it is safe, but that IR means nothing,
// so the code for an op need not test for one. Passing a limit counts as one that cannot be taken.
class Builder {
 public:
  Builder(mlir::MLIRContext& context, Scope& scope, Questions& questions);

  mlir::MLIRContext* context() const { return ops_.getContext(); }
  shape::ExprContext& exprs() const { return scope_->facts.context(); }
  const shape::ConstraintGraph& facts() const { return scope_->facts; }
  Expr Int(int64_t value) const { return exprs().Constant(value); }
  Expr ExprOf(Operand value) const { return value.expr ? value.expr : Int(value.constant); }
  Dims Ints(llvm::ArrayRef<int64_t> values) const;
  Expr Simplify(Expr expr) const;
  Dims Simplify(llvm::ArrayRef<Expr> exprs) const;
  ir::TensorType Type(DType dtype, llvm::ArrayRef<Expr> dims) const;

  // Ops go to the end of the current scope's block.
  Scope& scope() const { return *scope_; }
  void set_scope(Scope& scope) { scope_ = &scope; }

  // Who is blamed for the ops and checks that follow, such as "node '/Add_1' (Add)".
  const std::string& origin() const { return origin_; }
  void set_origin(std::string origin);
  mlir::Location location() const { return location_; }

  // Makes `condition` a fact, with a pl.check unless it is provable. Returns the check, if one was
  // needed and can be met.
  ir::CheckOp Require(Expr condition, llvm::StringRef message, llvm::ArrayRef<Expr> values = {});
  // Requires a == b. `message` has the two as {0} and {1}, and `more` from {2} on.
  void RequireEqual(Operand a, Operand b, llvm::StringRef message, llvm::ArrayRef<Expr> more = {});
  // Requires `valid`. If this returns true it has also assumed `usual`, which implies that and
  // allows simpler dims. A call that is only valid then needs the version for rare shapes.
  bool Expect(Expr usual, Expr valid, llvm::StringRef message, llvm::ArrayRef<Expr> values = {});
  // The values that `exprs` have in this version of the model. Those that only a call can tell are
  // questions, with `guesses` for each, and another answer needs another version. So they must have
  // few possible values, as axes and conditions do. `what` is such as "the axes".
  std::vector<int64_t> Settle(llvm::ArrayRef<Expr> exprs,
                              llvm::ArrayRef<std::vector<int64_t>> guesses, llvm::StringRef what);
  // The same for one condition.
  bool Settle(Expr condition, bool guess, llvm::StringRef what);
  Questions& questions() const { return questions_; }
  // Returns the one before. Either may be null.
  Fork* SetFork(Fork* fork) { return std::exchange(fork_, fork); }
  // Makes the default of an input the first guess for whatever comes from its elements.
  void NoteDefault(mlir::Value input, ir::DataAttr data) { defaults_[input] = data; }

  // The model's `entropy`, which is empty until it is first asked for.
  const Dims& entropy() const { return entropy_; }
  // A number for one random op, which no other has.
  int64_t NewRandomStream();

  const std::optional<Contradiction>& contradiction() const { return contradiction_; }
  absl::Status status() const { return contradiction_ ? contradiction_->status : absl::OkStatus(); }
  std::optional<Contradiction> TakeContradiction() {
    return over_limit_ ? contradiction_ : std::exchange(contradiction_, {});
  }

  // Sets how many steps of shape_analysis/cost.h may be taken from now on.
  void AllowSteps(int64_t steps);
  // Counts `steps` more, and holds the total to the limit.
  void Spend(int64_t steps);

  template <typename Op, typename... Args>
  Op Create(Args&&... args) {
    ops_.setInsertionPointToEnd(scope_->block);
    return Op::create(ops_, location_, std::forward<Args>(args)...);
  }

  // Creates a primitive. If its result is small and known, that is remembered, and shape
  // arithmetic gives way to its result.
  template <typename Op, typename... Args>
  Tensor Emit(Args&&... args) {
    return Track(Create<Op>(std::forward<Args>(args)...));
  }

  // An integer or bool tensor with these elements, which fit `dtype`.
  Tensor Literal(DType dtype, llvm::ArrayRef<int64_t> dims, const Dims& elements);

  // Null unless the tensor is a constant, or is small and comes from constants alone.
  ir::DataAttr DataOf(mlir::Value value) const;

  // The elements of an integer or bool tensor, if they are known without running a kernel.
  std::optional<Dims> ElementsOf(mlir::Value value) const;

  // The same, but those that come from data are bound to fresh symbols. The dims must be static.
  // Binding looks through at most `depth` ops that only arrange elements.
  Dims BindElements(mlir::Value value, int depth = 8);

  // A dim symbol that has the value of `size`. One size keeps one symbol.
  Expr NameOf(Expr size);
  // A pl.bind of an i64 tensor with static dims.
  Dims Bind(mlir::Value value, shape::SymbolKind kind, absl::string_view stem);

 private:
  Tensor Track(mlir::Operation* op);
  void RequireSaneSize(ir::TensorType type);
  void RequireSmall(llvm::ArrayRef<Expr> exprs);
  void PassLimit(const std::string& how);

  mlir::OpBuilder ops_;
  Scope* scope_;
  Questions& questions_;
  Fork* fork_ = nullptr;
  llvm::DenseMap<mlir::Value, ir::DataAttr> defaults_;
  shape::Assignment default_elements_;
  Dims entropy_;
  int64_t random_streams_ = 0;
  std::string origin_;
  mlir::Location location_;
  std::optional<Contradiction> contradiction_;
  bool over_limit_ = false;
  int64_t first_step_ = 0;
  int64_t allowed_steps_ = INT64_MAX;
};

// The elements of a primitive's result, whose dims are static. Absent if the builder does not know
// those of its operands, or if expressions cannot say what the op does. May add checks.
std::optional<Dims> EvaluateSymbolically(Builder& builder, mlir::Operation* op);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_BUILDER_H_
