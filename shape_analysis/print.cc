// Expr::ToString. parse.cc reads the same grammar.
#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/algebra/expr_node.h"
#include "shape_analysis/rules/rules.h"

namespace pliant::shape {
namespace {

// Written out in full, a DAG can be exponentially long. Past this size its parts get names.
constexpr int kMaxTreeSize = 1024;
constexpr int kMinNamedTreeSize = 16;

// From loosest to tightest.
enum class Binding { kOr, kAnd, kComparison, kSum, kProduct, kPrimary };

struct Text {
  std::string text;
  Binding binding = Binding::kPrimary;

  std::string Within(Binding needed) const {
    return binding < needed ? absl::StrCat("(", text, ")") : text;
  }
};

std::string QuoteName(const std::string& name) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, is_plain)) {
    return name;
  }
  std::string quoted = "`";
  for (char c : name) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppend(&quoted, "\\x", absl::Hex(static_cast<unsigned char>(c), absl::kZeroPad2));
      continue;
    }
    if (c == '`' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + "`";
}

class Printer {
 public:
  std::string PrintWhole(Expr expr) {
    name_parts_ = expr.node()->tree_size > kMaxTreeSize;
    const std::string body = Spell(expr).text;
    return definitions_.empty() ? body : absl::StrCat("let(", definitions_, body, ")");
  }

 private:
  Text Print(Expr expr) {
    if (!name_parts_ || expr.node()->tree_size < kMinNamedTreeSize) return Spell(expr);
    if (!names_.contains(expr)) {
      const std::string text = Spell(expr).text;
      absl::StrAppend(&definitions_, "#", names_.size(), " = ", text, ", ");
      names_.emplace(expr, names_.size());
    }
    return {absl::StrCat("#", names_.at(expr))};
  }

  // Without its sign.
  std::string Magnitude(const Term& term, bool follows_minus_sign) {
    const auto coefficient = static_cast<uint64_t>(Abs(term.coefficient));
    std::string text = coefficient != 1 || term.atoms.empty() ? absl::StrCat(coefficient) : "";
    const bool alone = text.empty() && term.atoms.size() == 1 && !follows_minus_sign;
    for (Expr atom : term.atoms) {
      if (!text.empty()) text += '*';
      text += Print(atom).Within(alone ? Binding::kProduct : Binding::kPrimary);
    }
    return text;
  }

  Text Sum(const Polynomial& p) {
    if (p.IsZero()) return {"0"};
    std::string text;
    for (bool negative : {false, true}) {
      for (const Term& term : p.terms()) {
        if ((term.coefficient < 0) != negative) continue;
        const bool first = text.empty();
        if (negative || !first) text += first ? "-" : negative ? " - " : " + ";
        text += Magnitude(term, first && negative);
      }
    }
    if (p.size() > 1 || p.LeadsNegative()) return {text, Binding::kSum};
    return {text, p.constant() ? Binding::kPrimary : Binding::kProduct};
  }

  // Moves terms to the side where they are positive. `relation` is "==", "!=" or ">=".
  Text Comparison(Expr difference, const std::string& relation) {
    const auto compare = [&](const Polynomial& a, const std::string& sign, const Polynomial& b) {
      const std::string left = Sum(a).text;
      return Text{absl::StrCat(left, " ", sign, " ", Sum(b).text), Binding::kComparison};
    };
    const Polynomial& p = PolynomialOf(difference);
    Polynomial plus;
    Polynomial minus;
    for (const Term& term : p.terms()) {
      if (term.atoms.empty()) continue;
      if (term.coefficient == kInt64Min) return compare(p, relation, 0);
      if (term.coefficient > 0) plus = plus + Polynomial(term);
    }
    const Wide c = p.constant_term();
    minus = plus + c - p;
    if (plus.IsZero() && relation == ">=") return compare(minus, "<=", c);
    if (c == kInt64Min) return compare(p, relation, 0);
    if (relation != ">=" || minus.IsZero()) return compare(plus, relation, minus - c);
    if (c == -1) return compare(minus, "<", plus);
    return c < 0 ? compare(minus - c, "<=", plus) : compare(minus, "<=", plus + c);
  }

  Text Call(const char* function, absl::Span<const Expr> arguments) {
    const std::string text = Infix(arguments, ", ", Binding::kOr, Binding::kOr).text;
    return {absl::StrCat(function, "(", text, ")")};
  }

  Text Infix(absl::Span<const Expr> operands, const char* sign, Binding binding, Binding needed) {
    std::string text;
    for (Expr operand : operands) {
      absl::StrAppend(&text, text.empty() ? "" : sign, Print(operand).Within(needed));
    }
    return {text, binding};
  }

  Text Symbol(Expr symbol) {
    const std::string name = QuoteName(symbol.name());
    if (IsIndex(symbol)) return {absl::StrCat(name, "[", Print(symbol.extent()).text, "]")};
    return {symbol.symbol_kind() == SymbolKind::kValue ? "$" + name : name};
  }

  Text Spell(Expr expr) {
    const absl::Span<const Expr> operands = expr.operands();
    switch (const ExprKind kind = expr.kind()) {
      case ExprKind::kSymbol:
        return Symbol(expr);
      case ExprKind::kFloorDiv:
        if (IsGroup(expr)) return Call("group", operands.first(1));
        return Infix(operands, " // ", Binding::kProduct, Binding::kPrimary);
      case ExprKind::kMod:
        return Infix(operands, " % ", Binding::kProduct, Binding::kPrimary);
      case ExprKind::kMin:
        return Call("min", Leaves(kind, expr));
      case ExprKind::kMax:
        return Call("max", Leaves(kind, expr));
      case ExprKind::kBroadcast:
        return Call("broadcast", Leaves(kind, expr));
      case ExprKind::kSelect:
        return Call("select", operands);
      case ExprKind::kIsZero:
        if (const Expr tested = NonZeroOperand(expr)) return Comparison(tested, "!=");
        if (IsCondition(operands[0])) return {"!" + Print(operands[0]).Within(Binding::kPrimary)};
        return Comparison(operands[0], "==");
      case ExprKind::kNonNegative:
        return Comparison(operands[0], ">=");
      case ExprKind::kAnd:
        return Infix(Leaves(kind, expr), " && ", Binding::kAnd, Binding::kComparison);
      case ExprKind::kOr:
        return Infix(Leaves(kind, expr), " || ", Binding::kOr, Binding::kComparison);
      case ExprKind::kUndefined:
        return Call("undefined", {});
      default:
        return Sum(PolynomialOf(expr));
    }
  }

  bool name_parts_ = false;
  absl::flat_hash_map<Expr, size_t> names_;
  std::string definitions_;
};

}  // namespace

std::string Expr::ToString() const { return node_ ? Printer().PrintWhole(*this) : "<null>"; }

}  // namespace pliant::shape
