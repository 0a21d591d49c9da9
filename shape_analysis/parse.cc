// From loosest to tightest, the operators are `||`, `&&`, the comparisons, `+ -`, `* // %`, and the
// unary `- !`. The functions are min, max, broadcast, select(condition, a, b) and undefined().
//
// Two more forms appear only in very large expressions. `group(x)` is a factor that was too large
// to multiply out, and `let(#0 = x, #1 = y, body)` names parts that occur more than once.
#include "shape_analysis/parse.h"

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "shape_analysis/algebra/polynomial.h"

namespace pliant::shape {
namespace {

constexpr int kMaxNesting = 400;
constexpr absl::string_view kInt64MinDigits = "9223372036854775808";

struct Operator {
  const char* spelling;
  Expr (*apply)(Expr, Expr);
};

constexpr Operator kComparisons[] = {
    {"==", [](Expr a, Expr b) { return Equal(a, b); }},
    {"!=", [](Expr a, Expr b) { return NotEqual(a, b); }},
    {"<=", [](Expr a, Expr b) { return LessEqual(a, b); }},
    {">=", [](Expr a, Expr b) { return LessEqual(b, a); }},
    {"<", [](Expr a, Expr b) { return Less(a, b); }},
    {">", [](Expr a, Expr b) { return Less(b, a); }},
};

// Functions of two or more arguments.
constexpr Operator kFolds[] = {
    {"min", [](Expr a, Expr b) { return Min(a, b); }},
    {"max", [](Expr a, Expr b) { return Max(a, b); }},
    {"broadcast", Broadcast},
};

// Recursive descent. The first error is kept, and the rest of the text is then skipped.
class Parser {
 public:
  Parser(ExprContext& context, absl::string_view text)
      : context_(context), text_(text), rest_(text) {}

  absl::StatusOr<Expr> ParseWhole() {
    const Expr expr = Disjunction();
    if (Peek() != '\0' || !rest_.empty()) Fail("an operator or the end");
    if (!status_.ok()) return status_;
    return expr;
  }

 private:
  Expr Fail(absl::string_view expected) {
    if (status_.ok()) {
      status_ = absl::InvalidArgumentError(
          absl::StrCat("cannot read the expression '", absl::Utf8SafeCEscape(text_), "': expected ",
                       expected, " at offset ", text_.size() - rest_.size()));
    }
    rest_ = "";
    return context_.Undefined();
  }

  char Peek() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool Accept(absl::string_view token) {
    Peek();
    if (!absl::StartsWith(rest_, token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(absl::string_view token) {
    if (!Accept(token)) Fail(absl::StrCat("'", token, "'"));
  }

  // The longest run of letters, digits and underscores.
  absl::string_view Word() {
    size_t size = 0;
    while (size < rest_.size() && (absl::ascii_isalnum(rest_[size]) || rest_[size] == '_')) ++size;
    const absl::string_view word = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return word;
  }

  Expr Disjunction() {
    Expr result = Conjunction();
    while (Accept("||")) result = Or(result, Conjunction());
    return result;
  }

  Expr Conjunction() {
    Expr result = Comparison();
    while (Accept("&&")) result = And(result, Comparison());
    return result;
  }

  Expr Comparison() {
    const Expr left = Sum();
    for (const Operator& comparison : kComparisons) {
      if (Accept(comparison.spelling)) return comparison.apply(left, Sum());
    }
    return left;
  }

  Expr Sum() {
    std::vector<Expr> terms = {Product(Unary())};
    while (true) {
      if (Accept("+")) {
        terms.push_back(Product(Unary()));
      } else if (!Accept("-")) {
        return context_.Sum(terms);
      } else if (Accept(kInt64MinDigits)) {
        terms.push_back(Product(context_.Constant(kInt64Min)));
      } else {
        terms.push_back(-Product(Unary()));
      }
    }
  }

  Expr Product(Expr result) {
    while (true) {
      if (Accept("*")) {
        result = result * Unary();
      } else if (Accept("//")) {
        result = FloorDiv(result, Unary());
      } else if (Accept("%")) {
        result = Mod(result, Unary());
      } else {
        return result;
      }
    }
  }

  Expr Unary() {
    if (nesting_ == kMaxNesting) return Fail("less nesting");
    ++nesting_;
    Expr result;
    if (Accept("-")) {
      result = Accept(kInt64MinDigits) ? context_.Constant(kInt64Min) : -Unary();
    } else {
      result = Accept("!") ? Not(Unary()) : Primary();
    }
    --nesting_;
    return result;
  }

  Expr Primary() {
    if (Accept("(")) {
      const Expr inner = Disjunction();
      Expect(")");
      return inner;
    }
    if (absl::ascii_isdigit(Peek())) {
      int64_t value = 0;
      if (!absl::SimpleAtoi(Word(), &value)) return Fail("a number that fits int64");
      return context_.Constant(value);
    }
    if (Accept("#")) {
      size_t number = 0;
      if (!absl::SimpleAtoi(Word(), &number) || number >= definitions_.size()) {
        return Fail("the number of an earlier definition");
      }
      return definitions_[number];
    }
    if (Accept("$")) return context_.Value(Name());
    const bool quoted = Peek() == '`';
    const std::string name = Name();
    if (!quoted && Accept("(")) return name == "let" ? Let() : Call(name);
    if (!Accept("[")) return status_.ok() ? context_.Dim(name) : context_.Undefined();
    const Expr extent = Disjunction();
    Expect("]");
    return context_.Index(name, extent);
  }

  std::string Name() {
    if (!Accept("`")) {
      const absl::string_view word = absl::ascii_isdigit(Peek()) ? "" : Word();
      if (word.empty()) Fail("a number, a name or '('");
      return std::string(word);
    }
    std::string name;
    while (!rest_.empty() && rest_[0] != '`') {
      if (absl::StartsWith(rest_, "\\x") && rest_.size() >= 4 && absl::ascii_isxdigit(rest_[2]) &&
          absl::ascii_isxdigit(rest_[3])) {
        name += absl::HexStringToBytes(rest_.substr(2, 2));
        rest_.remove_prefix(4);
        continue;
      }
      if (rest_[0] == '\\' && rest_.size() > 1) rest_.remove_prefix(1);
      name += rest_[0];
      rest_.remove_prefix(1);
    }
    Expect("`");
    return name;
  }

  // let(#0 = a, #1 = b, body), after its parenthesis.
  Expr Let() {
    while (Accept(absl::StrCat("#", definitions_.size(), " = "))) {
      const Expr value = Disjunction();
      definitions_.push_back(value);
      Expect(",");
    }
    const Expr body = Disjunction();
    Expect(")");
    return body;
  }

  Expr Call(const std::string& function) {
    std::vector<Expr> arguments;
    if (!Accept(")")) {
      do {
        arguments.push_back(Disjunction());
      } while (Accept(","));
      Expect(")");
    }
    const size_t count = arguments.size();
    if (function == "undefined" && count == 0) return context_.Undefined();
    if (function == "group" && count == 1) return Group(arguments[0]);
    if (function == "select" && count == 3) return Select(arguments[0], arguments[1], arguments[2]);
    for (const Operator& fold : kFolds) {
      if (function != fold.spelling || count < 2) continue;
      Expr result = arguments[0];
      for (size_t i = 1; i < count; ++i) result = fold.apply(result, arguments[i]);
      return result;
    }
    return Fail(absl::StrCat("min(a, b), max(a, b), broadcast(a, b) or select(c, a, b), not '",
                             function, "' with ", count, " arguments,"));
  }

  ExprContext& context_;
  absl::string_view text_;
  absl::string_view rest_;
  absl::Status status_;
  std::vector<Expr> definitions_;
  int nesting_ = 0;
};

}  // namespace

absl::StatusOr<Expr> ParseExpr(ExprContext& context, absl::string_view text) {
  return Parser(context, text).ParseWhole();
}

}  // namespace pliant::shape
