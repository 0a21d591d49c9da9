#include "compiler/onnx/emit/builder.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "compiler/reference/interpreter.h"
#include "ir/data.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/JSON.h"
#include "shape_analysis/cost.h"

namespace pliant::onnx {
namespace {

constexpr int64_t kMaxTrackedElements = 64;
// With more symbolic elements, the op that computes them is simpler than a list of them.
constexpr int64_t kMaxListedElements = 8;
constexpr int64_t kMaxFoldedOperandElements = 1 << 16;
constexpr int64_t kNameBytesPerStep = 32;
constexpr size_t kMaxBlamedFacts = 4;

bool HasAtMost(ir::TensorType type, int64_t limit) {
  const std::optional<int64_t> count = type.elementCount().constant();
  return type.staticDims() && count && *count >= 0 && *count <= limit;
}

bool AreConstants(llvm::ArrayRef<Expr> exprs) {
  return llvm::all_of(exprs, [](Expr expr) { return expr.constant().has_value(); });
}

ir::DataAttr DataFrom(mlir::MLIRContext* context, DType dtype, llvm::ArrayRef<Expr> constants) {
  std::vector<int64_t> values;
  for (Expr constant : constants) values.push_back(*constant.constant());
  return ir::IntegerData(context, dtype, values);
}

std::optional<Dims> ElementsFrom(ir::DataAttr data) {
  if (ir::IsFloat(data.getDtype()) || ir::ElementCount(data) > kMaxListLength) return std::nullopt;
  Dims elements;
  for (int64_t i = 0; i < ir::ElementCount(data); ++i) {
    const int64_t value = ir::IntegerAt(data, i);
    if (value < 0 && data.getDtype() == DType::kU64) return std::nullopt;
    elements.push_back(ir::ExprsOf(data.getContext()).Constant(value));
  }
  return elements;
}

// Null if an operand is no constant. An op that would fail is left to fail when it runs.
ir::DataAttr Fold(const Builder& builder, mlir::Operation* op) {
  if (ir::UsesSymbols(mlir::cast<ir::Primitive>(op))) return {};
  std::vector<reference::Array> operands;
  for (mlir::Value operand : op->getOperands()) {
    if (!HasAtMost(ir::TypeOf(operand), kMaxFoldedOperandElements)) return {};
    const ir::DataAttr data = builder.DataOf(operand);
    if (!data) return {};
    operands.emplace_back(data, *ir::TypeOf(operand).staticDims());
    shape::CountSteps(builder.exprs(), operands.back().size());
  }
  const absl::StatusOr<reference::Array> result = reference::Evaluate(op, operands);
  return result.ok() ? result->ToData(op->getContext()) : ir::DataAttr();
}

// A dim that a fact has replaced no longer shows in a later condition, so the constraint graph
// cannot blame that fact. Those that led to one of `values` are the likeliest.
std::string BlameReplacements(const shape::ConstraintGraph& facts, llvm::ArrayRef<Expr> values) {
  std::vector<std::string> likely;
  std::vector<std::string> possible;
  for (const shape::Fact& fact : facts.facts()) {
    bool replaces = fact.kind == shape::FactKind::kCollapseEquality ||
                    fact.kind == shape::FactKind::kDivisibility;
    bool matches = false;
    for (Expr symbol : fact.condition.symbols()) {
      const Expr replacement = facts.Simplify(symbol);
      replaces |= replacement != symbol;
      matches |= replacement != symbol && llvm::is_contained(values, replacement);
    }
    if (!replaces) continue;
    (matches ? likely : possible)
        .push_back(absl::StrCat(fact.origin, " requires ", fact.condition.ToString()));
  }
  std::vector<std::string>& blamed = likely.empty() ? possible : likely;
  if (blamed.empty()) return "";
  blamed.resize(std::min(blamed.size(), kMaxBlamedFacts));
  return absl::StrCat("\n(before it, ", absl::StrJoin(blamed, ", and "), ")");
}

// Binding the operands of these ops, rather than the result, keeps the entries that are known.
bool OnlyArrangesElements(mlir::Operation* op) {
  auto map = mlir::dyn_cast<ir::MapOp>(op);
  const bool arranges =
      map ? llvm::is_contained({MapKind::kCast, MapKind::kEq, MapKind::kSelect}, map.getKind())
          : mlir::isa<ir::ConcatOp, ir::ReshapeOp, ir::BroadcastOp>(op);
  return arranges && llvm::all_of(op->getOperands(), [](mlir::Value operand) {
           return HasAtMost(ir::TypeOf(operand), kMaxTrackedElements) &&
                  !ir::IsFloat(ir::DTypeOf(operand)) && ir::DTypeOf(operand) != DType::kU64;
         });
}

}  // namespace

llvm::SmallVector<mlir::Value> ValuesOf(llvm::ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, std::mem_fn(&Tensor::value));
}

bool Scope::Owns(Expr expr) const {
  return llvm::any_of(symbols, [&](Expr symbol) { return expr.Uses(symbol); });
}

Builder::Builder(mlir::MLIRContext& context, Scope& scope, Questions& questions)
    : ops_(&context), scope_(&scope), questions_(questions), location_(ops_.getUnknownLoc()) {}

Dims Builder::Ints(llvm::ArrayRef<int64_t> values) const {
  Dims exprs;
  for (int64_t value : values) exprs.push_back(Int(value));
  return exprs;
}

Expr Builder::Simplify(Expr expr) const {
  // What is left of the op then finishes quickly.
  if (over_limit_ && !expr.constant()) return Int(1);
  return facts().Simplify(expr);
}

Dims Builder::Simplify(llvm::ArrayRef<Expr> exprs) const {
  Dims simplified;
  for (Expr expr : exprs) simplified.push_back(expr.constant() ? expr : Simplify(expr));
  return simplified;
}

ir::TensorType Builder::Type(DType dtype, llvm::ArrayRef<Expr> dims) const {
  return ir::TensorType::get(context(), dtype, dims);
}

void Builder::set_origin(std::string origin) {
  // The compiled model keeps it as text.
  origin_ = llvm::json::isUTF8(origin) ? std::move(origin) : llvm::json::fixUTF8(origin);
  shape::CountSteps(exprs(), std::ssize(origin_) / kNameBytesPerStep);
  location_ = ir::OriginLocation(context(), origin_);
}

void Builder::RequireEqual(Operand a, Operand b, llvm::StringRef message,
                           llvm::ArrayRef<Expr> more) {
  Dims values = {ExprOf(a), ExprOf(b)};
  llvm::append_range(values, more);
  Require(shape::Equal(values[0], values[1]), message, values);
}

bool Builder::Expect(Expr usual, Expr valid, llvm::StringRef message, llvm::ArrayRef<Expr> values) {
  if (usual.Is(1) || facts().Proves(usual)) return true;
  valid = Simplify(valid);
  if (valid.Is(0) || valid == Simplify(usual)) {
    Require(usual, message, values);
    return true;
  }
  if (questions_.given().rare_shapes || facts().Refutes(usual)) {
    Require(valid, message, values);
    return false;
  }
  questions_.NoteUsualShape();
  if (ir::CheckOp check = Require(usual, message, values)) {
    check.setRemedy(questions_.RemedyForRareShapes());
    check.setWhenAttr(ir::ExprAttr::get(context(), valid));
  }
  return true;
}

std::vector<int64_t> Builder::Settle(llvm::ArrayRef<Expr> exprs,
                                     llvm::ArrayRef<std::vector<int64_t>> guesses,
                                     llvm::StringRef what) {
  const int64_t first = questions_.count();
  const bool may_fork = fork_ != nullptr && fork_->at == scope_;
  std::vector<int64_t> values;
  Dims asked;
  std::vector<std::string> found;
  std::vector<int64_t> assumed;
  Expr all = Int(1);
  for (auto [expr, given] : llvm::zip_equal(Simplify(exprs), guesses)) {
    std::vector<int64_t> likely = given;
    if (expr.constant() || contradiction_) {
      values.push_back(expr.constant().value_or(likely.front()));
      continue;
    }
    if (const auto usual = shape::Evaluate(expr, default_elements_))
      likely.insert(likely.begin(), *usual);
    const auto is_refuted = [&](int64_t guess) {
      return facts().Refutes(shape::Equal(expr, guess));
    };
    if (!llvm::all_of(likely, is_refuted)) llvm::erase_if(likely, is_refuted);
    if (may_fork && questions_.given().varying_ranks && !is_refuted(likely.front())) {
      fork_->condition = shape::Equal(expr, likely.front());
      set_scope(fork_->discarded.emplace(fork_->block, facts(), scope_));
      contradiction_ = {absl::InternalError("the import is to branch here")};
      values.push_back(likely.front());
      continue;
    }
    assumed.push_back(values.emplace_back(questions_.Ask(std::move(likely))));
    all = shape::And(all, shape::Equal(expr, values.back()));
    found.push_back(absl::StrCat("{", asked.size(), "}"));
    asked.push_back(expr);
  }
  if (asked.empty()) return values;
  const std::string message =
      absl::StrCat("was compiled for ", absl::StrJoin(assumed, ", "), " as ", what.str(),
                   ", but this call has ", absl::StrJoin(found, ", "));
  ir::CheckOp check = Require(all, message, asked);
  // Even a guess that cannot be right has the call report the answer.
  if (contradiction_)
    check = Create<ir::CheckOp>(Int(0), message, llvm::ArrayRef(asked), mlir::StringAttr(),
                                ir::ExprAttr());
  if (check) {
    // In a loop, an answer that the call itself gave can only fail by changing.
    const Assumptions& known = questions_.given();
    check.setRemedy(may_fork && !known.varying_ranks && known.answers.contains(first)
                        ? questions_.RemedyForVaryingRanks()
                        : questions_.RemedyFrom(first));
    check.setWhenAttr(ir::ExprAttr::get(context(), Int(1)));
  }
  return values;
}

bool Builder::Settle(Expr condition, bool guess, llvm::StringRef what) {
  if (facts().Proves(condition)) return true;
  if (facts().Refutes(condition)) return false;
  return Settle(llvm::ArrayRef(condition), {{guess ? 1 : 0, guess ? 0 : 1}}, what)[0] != 0;
}

int64_t Builder::NewRandomStream() {
  if (entropy_.empty()) {
    entropy_ = {exprs().Fresh(shape::SymbolKind::kValue, "seed"),
                exprs().Fresh(shape::SymbolKind::kValue, "call")};
  }
  return random_streams_++;
}

ir::CheckOp Builder::Require(Expr condition, llvm::StringRef message, llvm::ArrayRef<Expr> values) {
  Spend(1);
  RequireSmall(values);
  if (contradiction_ || condition.Is(1)) return {};
  if (condition.kind() == shape::ExprKind::kUndefined) condition = Int(0);
  const absl::StatusOr<Expr> check = scope_->facts.Require(condition, origin_);
  if (check.ok()) {
    if (check->Is(1)) return {};
    return Create<ir::CheckOp>(*check, message, values, mlir::StringAttr(), ir::ExprAttr());
  }
  std::vector<std::pair<std::string, std::string>> replacements;
  for (auto [i, value] : llvm::enumerate(values)) {
    replacements.emplace_back(absl::StrCat("{", i, "}"), value.ToString());
  }
  const std::string text =
      absl::StrCat(origin_, " ", absl::StrReplaceAll(message.str(), replacements),
                   condition.Is(0) ? BlameReplacements(facts(), values)
                                   : absl::StrCat("\n(", check.status().message(), ")"));
  contradiction_ = {absl::InvalidArgumentError(text), origin_, message.str(), values.vec()};
  return {};
}

void Builder::PassLimit(const std::string& how) {
  if (std::exchange(over_limit_, true)) return;
  contradiction_ = {absl::ResourceExhaustedError(absl::StrCat(origin_, " ", how)), origin_, how};
}

void Builder::AllowSteps(int64_t steps) {
  first_step_ = shape::StepsTaken(exprs());
  allowed_steps_ = steps;
}

void Builder::Spend(int64_t steps) {
  shape::CountSteps(exprs(), steps);
  if (shape::StepsTaken(exprs()) - first_step_ <= allowed_steps_) return;
  PassLimit(absl::StrCat("takes the work on shapes past the ", allowed_steps_,
                         " steps that Pliant allows a model of this size; fix some dims with "
                         "--dim, or nest loops and branches less deeply"));
}

void Builder::RequireSmall(llvm::ArrayRef<Expr> exprs) {
  const auto is_small = [](Expr expr) { return shape::HasAtMostParts(expr, kMaxExpressionParts); };
  if (llvm::all_of(exprs, is_small)) return;
  PassLimit(absl::StrCat("computes a size whose formula has more than ", kMaxExpressionParts,
                         " parts, the most that Pliant allows; fix some dims with --dim, or "
                         "simplify the model's shape arithmetic"));
}

void Builder::RequireSaneSize(ir::TensorType type) {
  Spend(1);
  RequireSmall(type.getDims());
  if (over_limit_) return;
  // Zeros are left out, so that no product of some of the dims can overflow either.
  Expr bytes = Int(ir::ByteSize(type.getDtype()));
  for (Expr dim : type.getDims()) {
    if (dim.constant().value_or(0) < 0) Require(Int(0), "would have the negative size {0}", dim);
    if (!dim.Is(0)) bytes = bytes * dim;
  }
  if (bytes.kind() == shape::ExprKind::kUndefined) {
    Require(Int(0), "would make a tensor whose size overflows 64 bits");
  }
}

Tensor Builder::Track(mlir::Operation* op) {
  const Tensor result(*this, op->getResult(0));
  RequireSaneSize(result.type());
  if (contradiction_ || mlir::isa<ir::ConstantOp>(op) ||
      !HasAtMost(result.type(), kMaxTrackedElements)) {
    return result;
  }
  std::optional<Dims> elements = EvaluateSymbolically(*this, op);
  // A long formula is left to the kernels, and is bound to a symbol if it is needed.
  const auto is_short = [](Expr element) {
    return shape::HasAtMostParts(element, kMostPartsOfAKeptFormula);
  };
  if (elements && !llvm::all_of(*elements, is_short)) return result;
  if (contradiction_) return result;
  if (!elements) {
    const ir::DataAttr data = Fold(*this, op);
    if (!data) return result;
    elements = ElementsFrom(data);
    if (!elements) {
      scope_->data[result.value()] = data;
      return result;
    }
  }
  const bool is_plain = ir::IsSource(op) || mlir::isa<ir::ReshapeOp, ir::BroadcastOp>(op);
  if (is_plain || (elements->size() > kMaxListedElements && !AreConstants(*elements) &&
                   !llvm::all_equal(*elements))) {
    scope_->elements[result.value()] = *std::move(elements);
    return result;
  }
  const ir::TensorType type = result.type();
  op->erase();
  return Literal(type.getDtype(), *type.staticDims(), *elements);
}

Tensor Builder::Literal(DType dtype, llvm::ArrayRef<int64_t> dims, const Dims& elements) {
  const Dims exprs = Ints(dims);
  const auto reshape = [&](mlir::Value value, llvm::ArrayRef<Expr> to) -> mlir::Value {
    if (ir::DimsOf(value) == to) return value;
    return Create<ir::ReshapeOp>(ir::TypeOf(value).withDims(to), value);
  };
  const auto scalar = [&](Expr element) -> mlir::Value {
    if (element.constant()) {
      return Create<ir::ConstantOp>(Type(dtype, {}), DataFrom(context(), dtype, element));
    }
    const mlir::Value dim = Create<ir::DimOp>(element);
    if (dtype == DType::kI64) return dim;
    return Create<ir::MapOp>(Type(dtype, {}), MapKind::kCast, mlir::ValueRange(dim));
  };
  mlir::Value value;
  if (elements.size() > 1 && llvm::all_equal(elements)) {
    value = reshape(scalar(elements[0]), Dims(dims.size(), Int(1)));
    value = Create<ir::BroadcastOp>(Type(dtype, exprs), value);
  } else if (AreConstants(elements)) {
    value = Create<ir::ConstantOp>(Type(dtype, exprs), DataFrom(context(), dtype, elements));
  } else if (elements.size() == 1) {
    value = reshape(scalar(elements[0]), exprs);
  } else {
    llvm::SmallVector<mlir::Value> parts;
    for (Expr element : elements) parts.push_back(reshape(scalar(element), Int(1)));
    value = reshape(Create<ir::ConcatOp>(Type(dtype, Int(parts.size())), parts, 0), exprs);
  }
  scope_->elements[value] = elements;
  return {*this, value};
}

ir::DataAttr Builder::DataOf(mlir::Value value) const {
  if (auto constant = value.getDefiningOp<ir::ConstantOp>()) return constant.getData();
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    if (const ir::DataAttr data = scope->data.lookup(value)) return data;
  }
  const std::optional<Dims> elements = ElementsOf(value);
  if (!elements || !AreConstants(*elements)) return {};
  return DataFrom(context(), ir::DTypeOf(value), *elements);
}

std::optional<Dims> Builder::ElementsOf(mlir::Value value) const {
  if (ir::IsFloat(ir::DTypeOf(value))) return std::nullopt;
  if (auto constant = value.getDefiningOp<ir::ConstantOp>()) {
    return ElementsFrom(constant.getData());
  }
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    const auto found = scope->elements.find(value);
    if (found != scope->elements.end()) return Simplify(found->second);
  }
  return HasAtMost(ir::TypeOf(value), 0) ? std::optional(Dims()) : std::nullopt;
}

Dims Builder::BindElements(mlir::Value value, int depth) {
  std::optional<Dims> elements = ElementsOf(value);
  if (elements) return *elements;
  mlir::Operation* op = value.getDefiningOp();
  if (op != nullptr && depth > 0 && !contradiction_ && OnlyArrangesElements(op)) {
    for (mlir::Value operand : op->getOperands()) BindElements(operand, depth - 1);
    elements = EvaluateSymbolically(*this, op);
  }
  if (!elements) {
    const ir::TensorType type = ir::TypeOf(value);
    mlir::Value wide = value;
    if (type.getDtype() != DType::kI64) {
      wide =
          Create<ir::MapOp>(type.withDtype(DType::kI64), MapKind::kCast, mlir::ValueRange(value));
    }
    elements = Bind(wide, shape::SymbolKind::kValue, "value");
    if (const ir::DataAttr fallback = defaults_.lookup(value)) {
      for (auto [i, symbol] : llvm::enumerate(*elements))
        default_elements_[symbol] = ir::IntegerAt(fallback, i);
    }
    if (type.getDtype() == DType::kBool) {
      for (Expr& element : *elements) element = shape::NotEqual(element, 0);
    }
  }
  return scope_->elements[value] = *elements;
}

Expr Builder::NameOf(Expr size) {
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->names.find(size); found != scope->names.end())
      return found->second;
  }
  return scope_->names[size] = Bind(Create<ir::DimOp>(size), shape::SymbolKind::kDim, "size")[0];
}

Dims Builder::Bind(mlir::Value value, shape::SymbolKind kind, absl::string_view stem) {
  Dims symbols(*ir::TypeOf(value).elementCount().constant());
  for (Expr& symbol : symbols) symbol = exprs().Fresh(kind, stem);
  // Each later pass copies the facts at each pl.bind.
  Spend(std::ssize(symbols) + 8 * std::ssize(facts().facts()));
  Create<ir::BindOp>(value, llvm::ArrayRef<Expr>(symbols));
  llvm::append_range(scope_->symbols, symbols);
  return symbols;
}

}  // namespace pliant::onnx
