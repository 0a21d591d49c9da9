// Turns the statements of one kernel into instructions.
#ifndef PLIANT_TESTS_CUDA_STANDIN_DECODER_H_
#define PLIANT_TESTS_CUDA_STANDIN_DECODER_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tests/cuda_standin/program.h"

namespace pliant::standin {

// The addresses of variables and parameters, each in its own space.
using Symbols = std::unordered_map<std::string_view, uint64_t>;

struct Statement {
  // One name or number; or several, from {a, b} or a|b; or an address's base and offset.
  using Argument = std::vector<std::string_view>;

  std::string_view text;
  std::string_view guard;
  bool negated = false;
  std::string_view name;
  std::vector<std::string_view> modifiers;  // Those that no decoder has taken yet
  std::vector<Type> types;
  std::vector<Argument> arguments;

  bool Take(std::string_view modifier) { return std::erase(modifiers, modifier) != 0; }

  // Takes the first of `choices` that is there, and returns its index, or else -1.
  int TakeOneOf(std::initializer_list<std::string_view> choices);
};

std::optional<Type> ParseType(std::string_view name);
// The bits of an integer, or of a float in the 0f and 0d forms.
std::optional<uint64_t> ParseNumber(std::string_view text);

// After a failure it returns harmless values, and keeps the first error.
class Decoder {
 public:
  Decoder(Kernel& kernel, const Symbols& symbols) : kernel_(kernel), symbols_(symbols) {}

  // With a count, declares name0, name1 and so on.
  void DeclareRegister(std::string_view name, Type type, std::optional<uint64_t> count);
  void DeclareLabel(std::string_view name) { labels_[name] = kernel_.code.size(); }
  void DeclareTargets(std::string_view name, std::vector<std::string_view> labels);
  void Decode(Statement& statement);
  void Finish();

  const std::string& error() const { return error_; }

  // The rest is for the decoders of instructions.

  void Fail(std::string_view why);
  // Fails unless the statement has so many types and arguments.
  bool Expect(size_t types, size_t arguments);

  // A source or a destination. In a loose one, a register may be wider than the type.
  Operand In(std::string_view name, Type type, bool loose = false);
  Operand Out(std::string_view name, Type type, bool loose = false);
  Operand Temporary(int bits);
  Operand Constant(uint64_t value, int bits);

  // The instruction has the statement's guard and text.
  Instruction& Emit(Handler run, std::span<const Operand> operands);
  Instruction& Emit(Handler run, std::initializer_list<Operand> operands) {
    return Emit(run, std::span(operands));
  }
  // Returns a temporary that holds the result.
  Operand Compute(Handler run, int bits, std::vector<Operand> sources);

 private:
  std::optional<Operand> Register(std::string_view name, Type type, bool loose);
  bool DecodeControl(Statement& s);

  Kernel& kernel_;
  const Symbols& symbols_;
  const Statement* statement_ = nullptr;
  Instruction blank_;
  std::unordered_map<std::string_view, Operand> registers_;
  std::unordered_map<std::string_view, std::pair<Type, uint64_t>> register_ranges_;
  std::map<std::pair<uint64_t, int>, Operand> constants_;
  std::unordered_map<std::string_view, uint32_t> labels_;
  std::unordered_map<std::string_view, std::vector<std::string_view>> target_lists_;
  std::vector<std::string_view> branches_;
  std::string error_;
};

// Each returns whether the statement is one of its own.
bool DecodeAccess(Statement& s, Decoder& d);
bool DecodeArithmetic(Statement& s, Decoder& d);
bool DecodeConversion(Statement& s, Decoder& d);
bool DecodeTensorCores(Statement& s, Decoder& d);

// Emits an instruction that uses memory at `address`, which becomes the first of `operands`.
Instruction& EmitAccess(Decoder& d, Handler run, Space space, const Statement::Argument& address,
                        std::vector<Operand> operands);

// The upper half of 32 bits, and 32 bits from their lower and upper halves.
Handler UpperHalf();
Handler JoinHalves();

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_DECODER_H_
