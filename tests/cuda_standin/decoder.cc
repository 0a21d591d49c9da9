#include "tests/cuda_standin/decoder.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "tests/cuda_standin/block.h"

namespace pliant::standin {
namespace {

constexpr std::array<std::string_view, 13> kSpecialNames = {
    "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
    "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

// The operands are the member mask, the two results, the value, the lane and the clamp.
void Shuffle(const Instruction& instruction, Block& block) {
  const auto cells = [&](int i) { return block.Cells<uint32_t>(instruction.operands[i]); };
  uint32_t *results = cells(1), *in_range = cells(2);
  const uint32_t *sources = cells(3), *distances = cells(4), *clamps = cells(5);
  std::array<uint32_t, kMaxThreads> values;
  block.ForActiveAtOnce([&](int64_t thread) { values[thread] = sources[thread]; });
  block.ForActive([&](int thread) {
    const int lane = thread % 32;
    const int b = distances[thread] & 31;
    const int segment = clamps[thread] >> 8 & 31;
    const int limit = (lane & segment) | (clamps[thread] & 31 & ~segment);
    const int choices[] = {lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
    int from = choices[instruction.immediate];
    in_range[thread] = instruction.immediate == kUp ? from >= limit : from <= limit;
    if (!in_range[thread]) from = lane;
    const bool defined = block.active()[thread / 32] >> from & 1;
    results[thread] = defined ? values[thread - lane + from] : ~0U;
  });
}

}  // namespace

int Statement::TakeOneOf(std::initializer_list<std::string_view> choices) {
  int index = 0;
  for (const std::string_view choice : choices) {
    if (Take(choice)) return index;
    ++index;
  }
  return -1;
}

std::optional<Type> ParseType(std::string_view name) {
  if (name == "pred") return kPred;
  if (name.empty()) return std::nullopt;
  const bool packed = name.ends_with("16x2");
  if (packed) name.remove_suffix(2);
  if (name == "bf16") return Type{Type::kBrainFloat, 16, packed};
  const size_t kind = std::string_view("busf").find(name[0]);
  const uint64_t bits = ParseNumber(name.substr(1)).value_or(0);
  if (kind == std::string_view::npos || bits < 8 || bits > 64 || !std::has_single_bit(bits)) {
    return std::nullopt;
  }
  return Type{static_cast<Type::Kind>(kind), static_cast<uint8_t>(bits), packed};
}

std::optional<uint64_t> ParseNumber(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (text.ends_with('U')) text.remove_suffix(1);
  int base = text.starts_with('0') ? 8 : 10;
  if (base == 8 && text.size() > 2 && std::string_view("xXfFdD").find(text[1]) < text.npos) {
    base = 16;
    text.remove_prefix(2);
  }
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return negative ? -value : value;
}

void Decoder::DeclareRegister(std::string_view name, Type type, std::optional<uint64_t> count) {
  if (type.packed) type = kB32;
  if (count) {
    register_ranges_[name] = {type, *count};
  } else {
    registers_[name] = Temporary(type.bits);
  }
}

void Decoder::DeclareTargets(std::string_view name, std::vector<std::string_view> labels) {
  target_lists_[name] = std::move(labels);
}

void Decoder::Decode(Statement& statement) {
  statement_ = &statement;
  blank_ = {.negated = statement.negated, .text = statement.text};
  if (!statement.guard.empty()) blank_.guard = In(statement.guard, kPred);
  if (!DecodeControl(statement) && !DecodeAccess(statement, *this) &&
      !DecodeTensorCores(statement, *this) && !DecodeConversion(statement, *this) &&
      !DecodeArithmetic(statement, *this)) {
    Fail("unknown instruction");
  }
  if (!statement.modifiers.empty()) Fail("unknown modifier");
  statement_ = nullptr;
}

bool Decoder::DecodeControl(Statement& s) {
  const auto emit = [&](Flow flow) -> Instruction& {
    Instruction& instruction = Emit(nullptr, {});
    instruction.flow = flow;
    return instruction;
  };
  if (s.name == "bra" || (s.name == "brx" && s.Take("idx"))) {
    s.Take("uni");
    const bool indexed = s.name == "brx";
    if (!Expect(0, indexed ? 2 : 1)) return true;
    Instruction& branch = emit(indexed ? Flow::kIndexedBranch : Flow::kBranch);
    if (indexed) branch.operands[0] = In(s.arguments[0][0], kB32);
    branch.immediate = branches_.size();
    branches_.push_back(s.arguments.back()[0]);
  } else if (s.name == "ret" || s.name == "exit") {
    emit(Flow::kExit);
  } else if (s.name == "trap") {
    emit(Flow::kTrap);
  } else if ((s.name == "bar" || s.name == "barrier") && s.Take("sync")) {
    s.Take("cta");
    s.Take("aligned");
    if (Expect(0, 1)) emit(Flow::kBarrier);
  } else if (s.name == "shfl" && s.Take("sync")) {
    const int mode = s.TakeOneOf({"up", "down", "bfly", "idx"});
    if (mode < 0) return false;
    if (!Expect(1, 5)) return true;
    const auto in = [&](int i) { return In(s.arguments[i][0], kB32); };
    const Statement::Argument& results = s.arguments[0];
    Instruction& shuffle =
        Emit(Shuffle, {in(4), Out(results[0], kB32),
                       Out(results.size() > 1 ? results[1] : "_", kPred), in(1), in(2), in(3)});
    shuffle.flow = Flow::kShuffle;
    shuffle.immediate = mode;
  } else {
    return false;
  }
  return true;
}

void Decoder::Finish() {
  kernel_.code.push_back({.flow = Flow::kExit});
  for (const std::string_view name : branches_) {
    std::vector<uint32_t>& targets = kernel_.targets.emplace_back();
    const auto list = target_lists_.find(name);
    for (const auto label : list == target_lists_.end() ? std::vector{name} : list->second) {
      if (!labels_.contains(label)) return Fail("unknown label " + std::string(label));
      targets.push_back(labels_[label]);
    }
  }
}

void Decoder::Fail(std::string_view why) {
  if (!error_.empty()) return;
  error_ = why;
  if (statement_) error_ += " in `" + std::string(statement_->text) + "`";
}

bool Decoder::Expect(size_t types, size_t arguments) {
  if (statement_->types.size() == types && statement_->arguments.size() == arguments) return true;
  Fail("unknown form");
  return false;
}

std::optional<Operand> Decoder::Register(std::string_view name, Type type, bool loose) {
  auto found = registers_.find(name);
  if (found == registers_.end()) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto range = register_ranges_.find(name.substr(0, digits));
    const auto special = std::ranges::find(kSpecialNames, name);
    if (range != register_ranges_.end() &&
        ParseNumber(name.substr(digits)).value_or(~0ULL) < range->second.second) {
      found = registers_.emplace(name, Temporary(range->second.first.bits)).first;
    } else if (special != kSpecialNames.end()) {
      found = registers_.emplace(name, Temporary(32)).first;
      kernel_.specials.emplace_back(found->second, special - kSpecialNames.begin());
    } else {
      return std::nullopt;
    }
  }
  const int bits = type.packed ? 32 : type.bits;
  if (loose ? found->second.bits < bits : found->second.bits != bits) {
    Fail("register of the wrong size");
  }
  return found->second;
}

Operand Decoder::In(std::string_view name, Type type, bool loose) {
  if (const std::optional<Operand> operand = Register(name, type, loose)) return *operand;
  std::optional<uint64_t> value = ParseNumber(name);
  if (const auto symbol = symbols_.find(name); symbol != symbols_.end()) value = symbol->second;
  if (!value) Fail("unknown operand " + std::string(name));
  if (type == kPred) value = value != 0;
  return Constant(value.value_or(0), type.packed ? 32 : type.bits);
}

Operand Decoder::Out(std::string_view name, Type type, bool loose) {
  if (const std::optional<Operand> operand = Register(name, type, loose)) return *operand;
  if (name != "_") Fail("unknown register " + std::string(name));
  return Temporary(type.bits);
}

Operand Decoder::Temporary(int bits) {
  const Operand operand = {kernel_.slots, static_cast<uint8_t>(bits)};
  kernel_.slots += operand.wide() ? 2 : 1;
  return operand;
}

Operand Decoder::Constant(uint64_t value, int bits) {
  const auto [place, is_new] = constants_.try_emplace({value, bits});
  if (is_new) {
    place->second = Temporary(bits);
    kernel_.constants.emplace_back(place->second, value);
  }
  return place->second;
}

Instruction& Decoder::Emit(Handler run, std::span<const Operand> operands) {
  Instruction& instruction = kernel_.code.emplace_back(blank_);
  instruction.run = run;
  std::ranges::copy(operands, instruction.operands.begin());
  return instruction;
}

Operand Decoder::Compute(Handler run, int bits, std::vector<Operand> sources) {
  sources.insert(sources.begin(), Temporary(bits));
  return Emit(run, sources).operands[0];
}

}  // namespace pliant::standin
