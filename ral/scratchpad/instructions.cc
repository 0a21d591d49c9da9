#include "ral/scratchpad/instructions.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ral/scratchpad/arithmetic.h"
#include "shape_analysis/status.h"

namespace pliant::ral::scratchpad {
namespace {

using enum Opcode;
using enum Space;

// In the order of their enums
constexpr absl::string_view kTypeNames[] = {"u8",  "i8",  "u16", "i16", "u32", "i32",
                                            "u64", "i64", "f16", "f32", "f64"};
constexpr absl::string_view kOpcodeNames[] = {
    "move",   "convert", "neg",  "abs",  "sqrt",       "floor", "ceil",   "round",
    "add",    "sub",     "mul",  "div",  "rem",        "min",   "max",    "and",
    "or",     "xor",     "shl",  "shr",  "eq",         "ne",    "lt",     "le",
    "select", "fma",     "iota", "fold", "report",     "dma",   "gather", "scatter",
    "matmul", "signal",  "wait", "jump", "jump_unless"};

template <typename Enum>
absl::StatusOr<Enum> Find(const auto& names, absl::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == std::end(names))
    return absl::InvalidArgumentError(absl::StrCat("'", name, "' is unknown"));
  return static_cast<Enum>(found - std::begin(names));
}

absl::StatusOr<Queue> RouteOf(Space from, Space to) {
  if (from == kDevice && to == kUnified) return Queue::kLoad;
  if (from == kUnified && to == kDevice) return Queue::kStore;
  if (from == kUnified && (to == kA || to == kB)) return Queue::kFeed;
  if (from == kC && to == kUnified) return Queue::kDrain;
  return absl::InvalidArgumentError(
      absl::StrCat("no DMA route leads from ", NameOf(from), " to ", NameOf(to)));
}

// A letter for each operand: a (r)egister, (u)nified, (a), (b), (c), a (t)ile that the vector unit
// reads, either that or a register (x), a register or unified (m), or any (*).
absl::Status CheckOperands(const Instruction& instruction, absl::string_view pattern,
                           size_t optional = 0) {
  const size_t count = instruction.operands.size();
  if (count > pattern.size() || count + optional < pattern.size())
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", count, " operands, and takes ", pattern.size()));
  constexpr absl::string_view kLettersOfSpace[] = {"rxm*", "*", "utxm*", "a*", "b*", "ctx*"};
  for (size_t i = 0; i < count; ++i) {
    const Space space = instruction.operands[i].space;
    if (kLettersOfSpace[static_cast<int>(space)].find(pattern[i]) == absl::string_view::npos)
      return absl::InvalidArgumentError(
          absl::StrCat("its operand ", i, " cannot be in ", NameOf(space)));
  }
  return absl::OkStatus();
}

absl::Status CheckType(bool is_offered) {
  return is_offered ? absl::OkStatus() : absl::InvalidArgumentError("it does not take that type");
}

absl::Status DecodeArithmetic(Instruction& instruction) {
  const Opcode op = instruction.opcode;
  PLIANT_RETURN_IF_ERROR(CheckType(FindLanes(op, instruction.type, instruction.result) != nullptr));
  if (op >= kEq && op <= kLe) instruction.result = Type::kU8;
  const size_t arity = op < kAdd ? 1 : op < kSelect ? 2 : 3;
  if (instruction.operands.size() <= arity + 1)
    return CheckOperands(instruction, std::string(arity + 1, 'r'));
  instruction.queue = Queue::kVector;
  return CheckOperands(instruction, "rru" + std::string(arity, 'x'));
}

absl::Status DecodeDma(Instruction& instruction) {
  PLIANT_RETURN_IF_ERROR(CheckOperands(instruction, "rr**mmm", /*optional=*/3));
  PLIANT_ASSIGN_OR_RETURN(instruction.queue,
                          RouteOf(instruction.operands[3].space, instruction.operands[2].space));
  return instruction.queue <= Queue::kStore ? absl::OkStatus() : CheckOperands(instruction, "rr**");
}

absl::Status DecodeTyped(Instruction& instruction) {
  const Type type = instruction.type;
  if (instruction.opcode <= kFma) return DecodeArithmetic(instruction);
  instruction.queue = Queue::kVector;
  switch (instruction.opcode) {
    case kIota:
      PLIANT_RETURN_IF_ERROR(CheckType(type == Type::kI64));
      return CheckOperands(instruction, "rrurrr");
    case kFold:
      PLIANT_RETURN_IF_ERROR(CheckType(instruction.folded >= kAdd && instruction.folded <= kXor &&
                                       FindLanes(instruction.folded, type, type) != nullptr));
      return CheckOperands(instruction, "rrux");
    case kReport:
      PLIANT_RETURN_IF_ERROR(CheckType(type == Type::kI64));
      return CheckOperands(instruction, "rrxxr");
    case kDma:
      return DecodeDma(instruction);
    case kMatmul:
      instruction.queue = Queue::kArray;
      PLIANT_RETURN_IF_ERROR(CheckType(type == Type::kF32 || type == Type::kI32));
      return CheckOperands(instruction, "rrcabrr");
    default:
      return CheckOperands(instruction, instruction.opcode == kGather ? "rrutxxx" : "rruxxxx",
                           /*optional=*/3);
  }
}

absl::Status DecodeWords(std::vector<absl::string_view> words, Instruction& instruction) {
  if (absl::ConsumePrefix(words.data(), "fold_")) {
    instruction.opcode = kFold;
    PLIANT_ASSIGN_OR_RETURN(instruction.folded, Find<Opcode>(kOpcodeNames, words[0]));
  } else {
    PLIANT_ASSIGN_OR_RETURN(instruction.opcode, Find<Opcode>(kOpcodeNames, words[0]));
  }
  const Opcode op = instruction.opcode;
  const size_t suffixes = op >= kJump ? 0 : op == kConvert || op == kWait ? 2 : 1;
  if (words.size() != suffixes + 1)
    return absl::InvalidArgumentError(absl::StrCat("it takes ", suffixes, " suffixes"));
  if (op >= kJump) return CheckOperands(instruction, op == kJump ? "r" : "rr");
  if (op >= kSignal) {
    PLIANT_ASSIGN_OR_RETURN(instruction.queue, Find<Queue>(kQueueNames, words[1]));
    PLIANT_ASSIGN_OR_RETURN(instruction.other, Find<Queue>(kQueueNames, words.back()));
    return CheckOperands(instruction, "r");
  }
  PLIANT_ASSIGN_OR_RETURN(instruction.type, Find<Type>(kTypeNames, words[1]));
  PLIANT_ASSIGN_OR_RETURN(instruction.result, Find<Type>(kTypeNames, words.back()));
  return DecodeTyped(instruction);
}

}  // namespace

int64_t BytesOf(Type type) {
  constexpr int64_t kBytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
  return kBytes[static_cast<int>(type)];
}

absl::StatusOr<Instruction> Decode(absl::string_view mnemonic, std::vector<Operand> operands) {
  Instruction instruction = {.operands = std::move(operands)};
  const absl::Status status = DecodeWords(absl::StrSplit(mnemonic, '.'), instruction);
  if (status.ok()) return instruction;
  return absl::InvalidArgumentError(absl::StrCat(mnemonic, ": ", status.message()));
}

const char* NameOf(Space space) {
  constexpr const char* kNames[] = {"a register", "device memory", "the unified buffer",
                                    "buffer A",   "buffer B",      "buffer C"};
  return kNames[static_cast<int>(space)];
}

}  // namespace pliant::ral::scratchpad
