// Reads the directives and statements of a PTX module.
#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "tests/cuda_standin/decoder.h"
#include "tests/cuda_standin/program.h"

namespace pliant::standin {
namespace {

bool IsWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' || c == '%' ||
         c == '$';
}

uint64_t RoundUp(uint64_t x, uint64_t step) { return (x + step - 1) / step * step; }

class Parser {
 public:
  Parser(Program& program, Memory& memory)
      : program_(program), memory_(memory), rest_(program.text) {
    Next();
  }

  std::string ParseModule() {
    if (!Accept(".version")) return "this is not PTX: it does not start with .version";
    const std::string_view version = Next();
    if (version.size() != 3 || version[1] != '.') return "unknown .version";
    program_.version = (version[0] - '0') * 10 + (version[2] - '0');
    while (!token_.empty()) {
      if (Accept(".target")) {
        const std::string_view target = Next();
        if (target.starts_with("sm_")) {
          program_.capability = ParseNumber(target.substr(3)).value_or(0);
        }
      } else if (Accept(".address_size")) {
        Require("64");
      } else if (Accept(".entry")) {
        ParseKernel();
      } else if (Accept(".global") || Accept(".const")) {
        ParseTable();
      } else if (Accept(".extern")) {
        Require(".shared");
        symbols_[ParseVariable().name] = kFirstAddress;
        Require(";");
      } else if (!Accept(".visible") && !Accept(".weak")) {
        Fail("unknown directive");
      }
    }
    if (error_.empty() && program_.capability == 0) return "no known .target";
    return error_;
  }

 private:
  struct Variable {
    std::string_view name;
    Type type;
    bool is_pointer = false;
    uint64_t alignment = 1;
    uint64_t bytes = 0;
  };

  void SkipPast(std::string_view end) {
    const size_t found = rest_.find(end);
    rest_.remove_prefix(found == std::string_view::npos ? rest_.size() : found + end.size());
  }

  // Returns the current token, and moves on. At the end, and after a failure, tokens are empty.
  std::string_view Next() {
    while (!rest_.empty()) {
      if (rest_.starts_with("//")) {
        SkipPast("\n");
      } else if (rest_.starts_with("/*")) {
        SkipPast("*/");
      } else if (std::isspace(static_cast<unsigned char>(rest_[0]))) {
        rest_.remove_prefix(1);
      } else {
        break;
      }
    }
    size_t length = rest_.empty() ? 0 : 1;
    if (length != 0 && (IsWordCharacter(rest_[0]) || rest_[0] == '-')) {
      while (length < rest_.size() && IsWordCharacter(rest_[length])) ++length;
    }
    const std::string_view token = std::exchange(token_, rest_.substr(0, length));
    rest_.remove_prefix(length);
    return token;
  }

  bool Accept(std::string_view token) {
    if (token_ != token) return false;
    Next();
    return true;
  }

  void Require(std::string_view token) {
    if (!Accept(token)) Fail("expected " + std::string(token));
  }

  uint64_t Number() {
    const std::optional<uint64_t> value = ParseNumber(token_);
    if (!value) Fail("expected a number");
    Next();
    return value.value_or(1);
  }

  void Stop(const std::string& error) {
    if (error_.empty()) error_ = error;
    token_ = rest_ = rest_.substr(rest_.size());
  }

  void Fail(const std::string& why) {
    Stop(why + " at `" + std::string(token_) + std::string(rest_.substr(0, rest_.find('\n'))) +
         "`");
  }

  Variable ParseVariable() {
    Variable variable;
    while (token_.starts_with('.')) {
      if (Accept(".align")) {
        variable.alignment = std::max<uint64_t>(Number(), 1);
      } else if (Accept(".ptr")) {
        variable.is_pointer = true;
        Accept(".global");
      } else if (const std::optional<Type> type = ParseType(token_.substr(1))) {
        variable.type = *type;
        Next();
      } else {
        Fail("unknown attribute");
      }
    }
    variable.name = Next();
    variable.bytes = variable.type.bits / 8;
    if (Accept("[")) {
      variable.bytes *= token_ == "]" ? 0 : Number();
      Require("]");
    }
    return variable;
  }

  // Puts a variable after the `size` bytes that its space has so far, and returns its offset.
  uint64_t Place(const Variable& variable, uint64_t& size) {
    const uint64_t alignment =
        std::max<uint64_t>(variable.is_pointer ? 1 : variable.alignment, variable.type.bits / 8);
    const uint64_t offset = RoundUp(size, alignment);
    symbols_[variable.name] = kFirstAddress + offset;
    size = offset + variable.bytes;
    return offset;
  }

  void ParseTable() {
    const Variable variable = ParseVariable();
    const Span span = memory_.Allocate(variable.bytes);
    std::fill_n(span.data, span.size, 0);
    program_.tables.push_back(span.base);
    symbols_[variable.name] = span.base;
    if (Accept("=")) {
      const bool is_list = Accept("{");
      const uint64_t step = variable.type.bits / 8;
      uint64_t offset = 0;
      do {
        if (offset >= span.size) return Fail("too many values");
        const uint64_t value = Number();
        std::memcpy(span.data + offset, &value, step);
        offset += step;
      } while (Accept(","));
      if (is_list) Require("}");
    }
    Require(";");
  }

  std::array<uint64_t, 3> ParseExtents() {
    std::array<uint64_t, 3> extents = {Number(), 1, 1};
    for (int i = 1; i < 3 && Accept(","); ++i) extents[i] = Number();
    return extents;
  }

  void ParseKernel() {
    if (program_.kernels.contains(token_)) return Fail("kernel defined twice");
    Kernel& kernel = program_.kernels[token_];
    kernel.name = Next();
    Require("(");
    while (Accept(".param")) {
      const Variable variable = ParseVariable();
      kernel.parameters.push_back({Place(variable, kernel.parameter_bytes), variable.bytes,
                                   variable.is_pointer ? variable.alignment : 1});
      Accept(",");
    }
    if (kernel.parameter_bytes > 4096) return Fail("more than 4096 bytes of parameters");
    Require(")");
    while (!token_.empty() && token_ != "{") {
      if (Accept(".maxntid")) {
        const auto [x, y, z] = ParseExtents();
        kernel.max_threads = std::min(kernel.max_threads, x * y * z);
      } else if (Accept(".reqntid")) {
        kernel.required_threads = ParseExtents();
      } else if (Accept(".minnctapersm") || Accept(".maxnreg")) {
        Number();
      } else {
        Fail("unknown directive");
      }
    }
    Require("{");
    ParseBody(kernel);
  }

  void ParseBody(Kernel& kernel) {
    Decoder decoder(kernel, symbols_);
    for (int depth = 1; depth > 0 && decoder.error().empty();) {
      if (token_.empty()) return Fail("expected }");
      if (Accept("{")) {
        ++depth;
      } else if (Accept("}")) {
        --depth;
      } else if (Accept(".reg")) {
        ParseRegisters(decoder);
      } else if (Accept(".local")) {
        Place(ParseVariable(), kernel.local_bytes);
        Require(";");
      } else if (token_ == ".pragma") {
        SkipPast(";");
        Next();
      } else if (rest_.starts_with(':')) {
        ParseLabel(decoder);
      } else {
        Statement statement = ParseStatement();
        if (error_.empty()) decoder.Decode(statement);
      }
    }
    decoder.Finish();
    if (!decoder.error().empty())
      Stop("kernel " + std::string(kernel.name) + ": " + decoder.error());
  }

  void ParseRegisters(Decoder& decoder) {
    const auto type = token_.starts_with('.') ? ParseType(token_.substr(1)) : std::nullopt;
    if (!type) return Fail("unknown type");
    Next();
    do {
      const std::string_view name = Next();
      std::optional<uint64_t> count;
      if (Accept("<")) {
        count = Number();
        Require(">");
      }
      decoder.DeclareRegister(name, *type, count);
    } while (Accept(","));
    Require(";");
  }

  std::vector<std::string_view> ParseList(std::string_view separator) {
    std::vector<std::string_view> items = {Next()};
    while (Accept(separator)) items.push_back(Next());
    return items;
  }

  void ParseLabel(Decoder& decoder) {
    const std::string_view name = Next();
    Require(":");
    if (!Accept(".branchtargets")) return decoder.DeclareLabel(name);
    decoder.DeclareTargets(name, ParseList(","));
    Require(";");
  }

  Statement ParseStatement() {
    Statement statement;
    const char* begin = token_.data();
    if (Accept("@")) {
      statement.negated = Accept("!");
      statement.guard = Next();
    }
    if (token_.starts_with('.')) Fail("unknown directive");
    std::string_view opcode = Next();
    statement.name = opcode.substr(0, opcode.find('.'));
    for (opcode.remove_prefix(statement.name.size()); !opcode.empty();) {
      const std::string_view part = opcode.substr(1, opcode.find('.', 1) - 1);
      opcode.remove_prefix(part.size() + 1);
      if (const std::optional<Type> type = ParseType(part)) {
        statement.types.push_back(*type);
      } else {
        statement.modifiers.push_back(part);
      }
    }
    for (bool more = token_ != ";"; more; more = Accept(",")) {
      const bool is_vector = Accept("{");
      const bool is_address = !is_vector && Accept("[");
      statement.arguments.push_back(ParseList(is_vector ? "," : is_address ? "+" : "|"));
      if (is_vector || is_address) Require(is_vector ? "}" : "]");
    }
    const char* end = token_.data();
    statement.text = {begin, end};
    Require(";");
    return statement;
  }

  Program& program_;
  Memory& memory_;
  std::string_view rest_;
  std::string_view token_;
  Symbols symbols_;
  std::string error_;
};

}  // namespace

std::string Parse(Program& program, Memory& memory) {
  return Parser(program, memory).ParseModule();
}

}  // namespace pliant::standin
