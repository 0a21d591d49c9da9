#include "shape_analysis/algebra/expr_node.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/cost.h"
#include "shape_analysis/domains/scope.h"
#include "shape_analysis/status.h"

namespace pliant::shape {
namespace {

constexpr int kMaxTreeSize = 1 << 24;
constexpr int kMaxRuleNesting = 12;

// The identifying fields of a node, which it borrows.
using NodeKey = std::tuple<ExprKind, int64_t, absl::string_view, Expr, absl::Span<const Expr>>;

bool IsPartial(const ExprNode& node) {
  if (node.kind == ExprKind::kFloorDiv || node.kind == ExprKind::kMod) {
    return !node.operands[1].constant();
  }
  return node.kind == ExprKind::kBroadcast || node.kind == ExprKind::kUndefined;
}

Polynomial Expand(const ExprNode& node) {
  if (node.kind == ExprKind::kUndefined) return Polynomial::Invalid();
  if (node.kind == ExprKind::kConstant) return node.value;
  if (node.kind == ExprKind::kAdd) {
    std::vector<Term> terms;
    terms.reserve(node.operands.size());
    for (Expr operand : node.operands) terms.push_back(PolynomialOf(operand).terms()[0]);
    return Polynomial::FromTerms(std::move(terms));
  }
  if (node.kind != ExprKind::kMul) return Polynomial::Atom(Expr(&node));
  const std::optional<int64_t> coefficient = node.operands[0].constant();
  return Polynomial(Term{coefficient.value_or(1),
                         {node.operands.begin() + (coefficient ? 1 : 0), node.operands.end()}});
}

// Fills in the fields that follow from the identifying ones.
void Summarize(ExprNode& node) {
  node.total = !IsPartial(node);
  node.has_group = IsGroup(Expr(&node));
  if (node.kind == ExprKind::kSymbol) node.symbols.emplace_back(&node);
  if (node.extent) {
    node.has_index = true;
    node.depth = node.extent.node()->depth + 1;
    node.tree_size = node.extent.node()->tree_size + 1;
  }
  for (Expr operand : node.operands) {
    const ExprNode& part = *operand.node();
    node.depth = std::max(node.depth, part.depth + 1);
    node.tree_size = std::min(node.tree_size + part.tree_size, kMaxTreeSize);
    node.has_index = node.has_index || part.has_index;
    node.has_group = node.has_group || part.has_group;
    node.total = node.total && part.total;
    if (part.symbols.empty()) continue;
    std::vector<Expr> symbols;
    symbols.reserve(node.symbols.size() + part.symbols.size());
    std::set_union(node.symbols.begin(), node.symbols.end(), part.symbols.begin(),
                   part.symbols.end(), std::back_inserter(symbols), Precedes);
    node.symbols = std::move(symbols);
  }
  node.polynomial = Expand(node);
}

int Rank(ExprKind kind) {
  return kind == ExprKind::kConstant ? static_cast<int>(ExprKind::kUndefined) + 1
                                     : static_cast<int>(kind);
}

}  // namespace

struct ExprContext::Tables {
  explicit Tables(ExprContext& context) : plain_scope(context) {}

  Expr Find(const NodeKey& key) {
    steps += 1 + std::ssize(std::get<absl::Span<const Expr>>(key));
    if (auto found = interned.find(key); found != interned.end()) return found->second;
    const auto& [kind, value, name, extent, operands] = key;
    ExprNode& node = nodes.emplace_back();
    node.kind = kind;
    node.value = value;
    node.name = std::string(name);
    node.extent = extent;
    node.operands.assign(operands.begin(), operands.end());
    node.context = &plain_scope.context;
    node.age = static_cast<int64_t>(nodes.size());
    Summarize(node);
    steps += std::ssize(node.symbols);
    interned.emplace(NodeKey(kind, value, node.name, extent, node.operands), Expr(&node));
    if (kind == ExprKind::kSymbol) names.insert(node.name);
    return Expr(&node);
  }

  Expr Symbol(SymbolKind kind, absl::string_view name, Expr extent = Expr()) {
    return Find({ExprKind::kSymbol, static_cast<int64_t>(kind), name, extent, {}});
  }

  std::deque<ExprNode> nodes;
  absl::flat_hash_map<NodeKey, Expr> interned;
  absl::flat_hash_set<absl::string_view> names;
  int64_t next_fresh = 0;
  int64_t steps = 0;
  Scope plain_scope;
};

ExprContext::ExprContext() : tables_(std::make_unique<Tables>(*this)) {}
ExprContext::~ExprContext() = default;

Expr ExprContext::Constant(int64_t value) {
  return tables_->Find({ExprKind::kConstant, value, {}, Expr(), {}});
}
Expr ExprContext::Undefined() { return tables_->Find({ExprKind::kUndefined, 0, {}, Expr(), {}}); }
Expr ExprContext::Dim(absl::string_view name) { return tables_->Symbol(SymbolKind::kDim, name); }
Expr ExprContext::Value(absl::string_view name) {
  return tables_->Symbol(SymbolKind::kValue, name);
}
Expr ExprContext::Index(absl::string_view name, Expr extent) {
  return extent.Is(1) ? Constant(0) : tables_->Symbol(SymbolKind::kIndex, name, extent);
}

Expr ExprContext::Fresh(SymbolKind kind, absl::string_view stem) {
  PLIANT_CHECK(kind != SymbolKind::kIndex);
  std::string name;
  do {
    name = absl::StrCat(stem, tables_->next_fresh++);
  } while (tables_->names.contains(name));
  const Expr symbol = tables_->Symbol(kind, name);
  tables_->nodes.back().fresh = true;
  return symbol;
}

ExprContext& Expr::context() const { return *node_->context; }
ExprKind Expr::kind() const { return node_->kind; }
absl::Span<const Expr> Expr::operands() const { return node_->operands; }
const std::string& Expr::name() const { return node_->name; }
Expr Expr::extent() const { return node_->extent; }
absl::Span<const Expr> Expr::symbols() const { return node_->symbols; }

std::optional<int64_t> Expr::constant() const {
  return node_->kind == ExprKind::kConstant ? std::optional(node_->value) : std::nullopt;
}

SymbolKind Expr::symbol_kind() const {
  PLIANT_CHECK(node_->kind == ExprKind::kSymbol);
  return static_cast<SymbolKind>(node_->value);
}

bool Expr::Uses(Expr symbol) const {
  return std::ranges::find(node_->symbols, symbol) != node_->symbols.end();
}

int64_t StepsTaken(ExprContext& context) { return context.tables().steps; }
void CountSteps(ExprContext& context, int64_t steps) { context.tables().steps += steps; }

bool HasAtMostParts(Expr expr, int parts) {
  if (expr.node()->tree_size <= parts) return true;
  absl::flat_hash_set<Expr> seen = {expr};
  std::vector<Expr> pending = {expr};
  while (!pending.empty() && std::ssize(seen) <= parts) {
    const Expr next = pending.back();
    pending.pop_back();
    for (Expr operand : next.operands()) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  CountSteps(expr.context(), std::ssize(seen));
  return std::ssize(seen) <= parts;
}

Scope::Scope(ExprContext& owner) : context(owner) {}
Scope::~Scope() = default;

Expr Scope::Memoize(ExprKind kind, Expr a, Expr b, absl::FunctionRef<Expr()> rule) {
  CountSteps(context, 1);
  if (auto found = built_.find(std::tuple(kind, a, b)); found != built_.end()) return found->second;
  const Expr result = rule();
  built_.emplace(std::tuple(kind, a, b), result);
  return result;
}

Expr Scope::MemoizeOrKeep(ExprKind kind, Expr a, Expr b, absl::FunctionRef<Expr()> rule) {
  if (rule_nesting_ == kMaxRuleNesting) return b ? Intern(kind, {a, b}) : Intern(kind, {a});
  ++rule_nesting_;
  const Expr result = Memoize(kind, a, b, rule);
  --rule_nesting_;
  return result;
}

Scope& PlainScope(ExprContext& context) { return context.tables().plain_scope; }

Expr Intern(ExprKind kind, absl::Span<const Expr> operands) {
  return operands[0].context().tables().Find({kind, 0, {}, Expr(), operands});
}

bool Precedes(Expr a, Expr b) {
  if (a == b) return false;
  const ExprNode& x = *a.node();
  const ExprNode& y = *b.node();
  if (x.kind != y.kind) return Rank(x.kind) < Rank(y.kind);
  if (x.value != y.value) return x.value < y.value;
  if (x.kind == ExprKind::kSymbol) {
    const int order = x.name.compare(y.name);
    return order != 0 ? order < 0 : Precedes(x.extent, y.extent);
  }
  for (size_t i = 0; i < x.operands.size() && i < y.operands.size(); ++i) {
    if (x.operands[i] != y.operands[i]) return Precedes(x.operands[i], y.operands[i]);
  }
  return x.operands.size() < y.operands.size();
}

bool IsCondition(Expr expr) {
  const ExprKind kind = expr.kind();
  return kind == ExprKind::kIsZero || kind == ExprKind::kNonNegative || kind == ExprKind::kAnd ||
         kind == ExprKind::kOr;
}

bool IsIndex(Expr expr) { return static_cast<bool>(expr.extent()); }

bool ShareSymbols(Expr a, Expr b) {
  return std::ranges::any_of(a.symbols(), [&](Expr symbol) { return b.Uses(symbol); });
}

std::vector<Expr> Leaves(ExprKind kind, Expr expr) {
  std::vector<Expr> leaves;
  for (; expr.kind() == kind; expr = expr.operands()[0]) leaves.push_back(expr.operands()[1]);
  leaves.push_back(expr);
  CountSteps(expr.context(), std::ssize(leaves));
  std::ranges::reverse(leaves);
  return leaves;
}

Expr Chain(ExprKind kind, std::vector<Expr> leaves) {
  std::sort(leaves.begin(), leaves.end(), Precedes);
  leaves.erase(std::unique(leaves.begin(), leaves.end()), leaves.end());
  Expr chain = leaves[0];
  for (size_t i = 1; i < leaves.size(); ++i) chain = Intern(kind, {chain, leaves[i]});
  return chain;
}

Expr SettledChain(ExprKind kind, std::vector<Expr> leaves, Expr a, Expr b,
                  absl::FunctionRef<Expr(Expr, Expr)> join) {
  const Expr chain = Chain(kind, std::move(leaves));
  if (chain.kind() != kind) return chain;
  const absl::Span<const Expr> parts = chain.operands();
  if ((parts[0] == a && parts[1] == b) || (parts[0] == b && parts[1] == a)) return chain;
  Expr result;
  for (Expr leaf : Leaves(kind, chain)) result = result ? join(result, leaf) : leaf;
  return result;
}

}  // namespace pliant::shape
