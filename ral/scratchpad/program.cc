#include "ral/scratchpad/program.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "shape_analysis/status.h"

namespace pliant::ral::scratchpad {
namespace {

absl::Status Malformed(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Whether `word` is `letter` and then a number.
bool IsNumbered(absl::string_view word, absl::string_view letter, uint32_t& number) {
  return absl::ConsumePrefix(&word, letter) && absl::SimpleAtoi(word, &number);
}

class Assembler {
 public:
  explicit Assembler(Program& program) : program_(program) {}

  absl::Status Add(absl::string_view text, int line) {
    if (absl::ConsumeSuffix(&text, ":")) return DefineLabel(text);
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(text, absl::MaxSplits(' ', 1));
    std::vector<absl::string_view> words =
        absl::StrSplit(parts.second, ',', absl::SkipWhitespace());
    std::vector<Operand> operands;
    for (absl::string_view& word : words) {
      word = absl::StripAsciiWhitespace(word);
      const bool is_label = absl::StartsWith(parts.first, "jump") && &word == &words.back();
      PLIANT_ASSIGN_OR_RETURN(operands.emplace_back(),
                              is_label ? Operand{.value = LabelOf(word)} : ReadOperand(word));
    }
    PLIANT_ASSIGN_OR_RETURN(Instruction instruction, Decode(parts.first, std::move(operands)));
    if (!instruction.queue && instruction.opcode < Opcode::kJump &&
        !absl::StartsWith(words[0], "r"))
      return Malformed("'", words[0], "' cannot be written");
    if (instruction.opcode == Opcode::kDma && instruction.queue == Queue::kLoad)
      program_.loaded.insert(instruction.operands[3].buffer);
    if (instruction.opcode == Opcode::kDma && instruction.queue == Queue::kStore)
      program_.stored.insert(instruction.operands[2].buffer);
    instruction.line = line;
    program_.instructions.push_back(std::move(instruction));
    return absl::OkStatus();
  }

  absl::Status Finish() const {
    for (const auto& [name, label] : labels_) {
      if (program_.registers[label] < 0) return Malformed("the label '", name, "' is not defined");
    }
    return absl::OkStatus();
  }

 private:
  uint32_t NewRegister(int64_t value) {
    program_.registers.push_back(value);
    return program_.registers.size() - 1;
  }

  uint32_t LabelOf(absl::string_view name) {
    const auto [entry, is_new] = labels_.try_emplace(name);
    return is_new ? entry->second = NewRegister(-1) : entry->second;
  }

  absl::Status DefineLabel(absl::string_view name) {
    const uint32_t label = LabelOf(name);
    if (program_.registers[label] >= 0) return Malformed("the label '", name, "' is defined twice");
    program_.registers[label] = std::ssize(program_.instructions);
    return absl::OkStatus();
  }

  absl::StatusOr<uint32_t> RegisterOf(absl::string_view word) {
    if (const auto known = registers_.find(word); known != registers_.end()) return known->second;
    uint32_t number = 0;
    int64_t value = 0;
    uint64_t bits = 0;
    if (IsNumbered(word, "s", number)) {
      program_.scalars.emplace_back(number, program_.registers.size());
    } else if (absl::StartsWith(word, "0x") && absl::SimpleHexAtoi(word, &bits)) {
      value = static_cast<int64_t>(bits);
    } else if (!IsNumbered(word, "r", number) && !absl::SimpleAtoi(word, &value)) {
      return Malformed("'", word, "' is no register and no number");
    }
    return registers_[word] = NewRegister(value);
  }

  absl::StatusOr<Operand> ReadOperand(absl::string_view text) {
    Operand operand;
    if (!absl::ConsumeSuffix(&text, "]")) {
      PLIANT_ASSIGN_OR_RETURN(operand.value, RegisterOf(text));
      return operand;
    }
    const std::vector<absl::string_view> words = absl::StrSplit(text, absl::ByAnyChar("[ "));
    if (words.size() != 4) return Malformed("'", text, "]' is no tile");
    if (const auto* found = std::ranges::find(kSpaceNames, words[0]);
        found != std::end(kSpaceNames)) {
      operand.space = static_cast<Space>(static_cast<int>(Space::kUnified) + (found - kSpaceNames));
    } else if (IsNumbered(words[0], "m", operand.buffer)) {
      operand.space = Space::kDevice;
      program_.buffers = std::max(program_.buffers, size_t{operand.buffer} + 1);
    } else {
      return Malformed("'", words[0], "' is no memory");
    }
    PLIANT_ASSIGN_OR_RETURN(operand.value, RegisterOf(words[1]));
    PLIANT_ASSIGN_OR_RETURN(operand.row_stride, RegisterOf(words[2]));
    PLIANT_ASSIGN_OR_RETURN(operand.column_stride, RegisterOf(words[3]));
    return operand;
  }

  Program& program_;
  std::map<absl::string_view, uint32_t> registers_ = {{"work", Program::kWorkRegister}};
  std::map<absl::string_view, uint32_t> labels_;
};

}  // namespace

absl::StatusOr<std::map<std::string, Program>> Assemble(absl::string_view text) {
  std::map<std::string, Program> programs;
  std::optional<Assembler> assembler;
  const auto finish = [&] { return assembler ? assembler->Finish() : absl::OkStatus(); };
  int number = 0;
  const auto add = [&](absl::string_view line) -> absl::Status {
    if (line.empty()) return absl::OkStatus();
    if (!absl::ConsumePrefix(&line, "function "))
      return assembler ? assembler->Add(line, number) : Malformed("it is outside any function");
    PLIANT_RETURN_IF_ERROR(finish());
    const auto [entry, is_new] = programs.try_emplace(std::string(line), std::string(line));
    assembler.emplace(entry->second);
    return is_new ? absl::OkStatus() : Malformed("the function is defined twice");
  };
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const absl::Status status = add(absl::StripAsciiWhitespace(line.substr(0, line.find('#'))));
    if (!status.ok()) return Malformed("line ", number, ": ", status.message());
  }
  PLIANT_RETURN_IF_ERROR(finish());
  return programs;
}

}  // namespace pliant::ral::scratchpad
