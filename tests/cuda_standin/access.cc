// Loads, stores, atomics, asynchronous copies, and conversions of addresses.
#include <algorithm>
#include <cstring>

#include "tests/cuda_standin/decoder.h"
#include "tests/cuda_standin/elementwise.h"

namespace pliant::standin {
namespace {

// In all of these the address is the first operand. `T` is in memory, and `C` in a register.

template <typename T, typename C>
void Load(const Instruction& instruction, Block& block) {
  uint8_t* const* places =
      block.Resolve(instruction, sizeof(T) * instruction.count, Block::Use::kRead);
  for (int i = 0; places && i < instruction.count; ++i) {
    C* cells = block.Cells<C>(instruction.operands[i + 1]);
    block.ForActiveAtOnce([=](int64_t thread) {
      T value;
      std::memcpy(&value, places[thread] + i * sizeof(T), sizeof(T));
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 extends the sign
      cells[thread] = static_cast<C>(value);
    });
  }
}

template <typename T>
void Store(const Instruction& instruction, Block& block) {
  uint8_t* const* places =
      block.Resolve(instruction, sizeof(T) * instruction.count, Block::Use::kWrite);
  for (int i = 0; places && i < instruction.count; ++i) {
    const Operand source = instruction.operands[i + 1];
    block.ForActive([&](int thread) {
      const auto value = static_cast<T>(block.Read(source, thread));
      std::memcpy(places[thread] + i * sizeof(T), &value, sizeof(T));
    });
  }
}

enum Atomic { kExchange, kCompareAndSwap, kAdd, kMax };

// The other operands are the result, the two sources, and the Atomic.
template <typename T>
void Update(const Instruction& instruction, Block& block) {
  uint8_t* const* places = block.Resolve(instruction, sizeof(T), Block::Use::kAtomic);
  if (!places) return;
  block.ForActive([&](int thread) {
    const auto read = [&](int i) -> T { return block.Read(instruction.operands[i], thread); };
    T old;
    std::memcpy(&old, places[thread], sizeof(T));
    const T choices[] = {read(2), old == read(2) ? read(3) : old, old + read(2),
                         std::max(old, read(2))};
    std::memcpy(places[thread], &choices[read(4)], sizeof(T));
    block.Write(instruction.operands[1], thread, old);
  });
}

template <typename C>
Handler LoadInto(Type type) {
  const bool is_signed = type.kind == Type::kSigned;
  if (type.bits == 8) return is_signed ? Load<int8_t, C> : Load<uint8_t, C>;
  if (type.bits == 16) return is_signed ? Load<int16_t, C> : Load<uint16_t, C>;
  if (type.bits == 32) return is_signed ? Load<int32_t, C> : Load<uint32_t, C>;
  return Load<uint64_t, C>;
}

Handler StoreOf(Type type) {
  if (type.bits == 8) return Store<uint8_t>;
  if (type.bits == 16) return Store<uint16_t>;
  return type.bits == 32 ? Store<uint32_t> : Store<uint64_t>;
}

Space TakeSpace(Statement& s) {
  if (s.Take("global") || s.Take("const")) return Space::kGlobal;
  if (s.Take("shared")) return Space::kShared;
  if (s.Take("local")) return Space::kLocal;
  return s.Take("param") ? Space::kParameter : Space::kGeneric;
}

// One thread at a time touches memory, so every ordering holds.
void TakeOrdering(Statement& s) {
  s.TakeOneOf({"volatile", "weak", "relaxed", "acquire", "release", "acq_rel", "sc"});
  s.TakeOneOf({"cta", "gpu", "gl", "sys"});
}

void DecodeLoadOrStore(Statement& s, Decoder& d) {
  if (!d.Expect(1, 2)) return;
  const bool loads = s.name != "st";
  const Type type = s.types[0];
  const size_t count = size_t{1} << (s.TakeOneOf({"v2", "v4", "v8"}) + 1);
  const Statement::Argument& values = s.arguments[loads ? 0 : 1];
  if (values.size() != count || type.packed || type == kPred) return d.Fail("unknown form");
  if (loads) s.Take("nc");
  std::vector<Operand> operands(1);
  for (const std::string_view name : values) {
    operands.push_back(loads ? d.Out(name, type, true) : d.In(name, type, true));
    if (loads && operands.back().wide() != operands[1].wide()) d.Fail("registers of mixed sizes");
  }
  Handler run = StoreOf(type);
  if (loads) run = operands[1].wide() ? LoadInto<uint64_t>(type) : LoadInto<uint32_t>(type);
  TakeOrdering(s);
  EmitAccess(d, run, TakeSpace(s), s.arguments[loads ? 1 : 0], operands).count = count;
}

void DecodeAtomic(Statement& s, Decoder& d) {
  const int atomic = s.TakeOneOf({"exch", "cas", "add", "max"});
  if (!d.Expect(1, atomic == kCompareAndSwap ? 4 : 3)) return;
  const Type type = s.types[0];
  const bool is_signed_max = atomic == kMax && type.kind == Type::kSigned;
  if (atomic < 0 || type.is_float() || type.bits < 32 || is_signed_max)
    return d.Fail("unknown form");
  std::vector<Operand> operands = {{},
                                   d.Out(s.arguments[0][0], type),
                                   d.In(s.arguments[2][0], type),
                                   d.In(s.arguments.back()[0], type),
                                   d.Constant(atomic, 32)};
  TakeOrdering(s);
  EmitAccess(d, type.bits == 64 ? Update<uint64_t> : Update<uint32_t>, TakeSpace(s), s.arguments[1],
             operands);
}

// The forms that copy 16 bytes, or write 16 zeros and read nothing.
void DecodeAsyncCopy(Statement& s, Decoder& d) {
  if (s.Take("commit_group")) {
    if (d.Expect(0, 0)) d.Emit([](const Instruction&, Block& block) { block.CommitCopies(); }, {});
    return;
  }
  if (s.Take("wait_group")) {
    if (!d.Expect(0, 1)) return;
    const std::optional<uint64_t> pending = ParseNumber(s.arguments[0][0]);
    if (!pending) return d.Fail("unknown form");
    d.Emit([](const Instruction& wait, Block& block) { block.FinishCopies(wait); }, {}).immediate =
        *pending;
    return;
  }
  if (!d.Expect(0, 4)) return;
  if (!s.Take("cg") || !s.Take("shared") || !s.Take("global") || !s.guard.empty() ||
      ParseNumber(s.arguments[2][0]) != 16) {
    return d.Fail("unknown form");
  }
  const Operand size = d.In(s.arguments[3][0], kB32);
  const Operand reads =
      d.Compute(Map([](uint32_t bytes) -> uint32_t { return bytes != 0; }), 1, {size});
  const Operand low = d.Temporary(64), high = d.Temporary(64);
  Instruction& load =
      EmitAccess(d, Load<uint64_t, uint64_t>, Space::kGlobal, s.arguments[1], {{}, low, high});
  load.count = 2;
  load.guard = reads;
  EmitAccess(d, [](const Instruction& copy, Block& block) { block.StartCopy(copy); },
             Space::kShared, s.arguments[0], {{}, low, high, size});
}

void DecodeAddressConversion(Statement& s, Decoder& d) {
  if (!d.Expect(1, 2)) return;
  const Space space = TakeSpace(s);
  if (space == Space::kGeneric || space == Space::kParameter) return d.Fail("unknown form");
  uint64_t window = space == Space::kShared ? kSharedWindow : 0;
  if (space == Space::kLocal) window = kLocalWindow;
  d.Emit(Map([](uint64_t a, uint64_t b) { return a + b; }),
         {d.Out(s.arguments[0][0], kB64), d.In(s.arguments[1][0], kB64),
          d.Constant(s.Take("to") ? -window : window, 64)});
}

}  // namespace

Instruction& EmitAccess(Decoder& d, Handler run, Space space, const Statement::Argument& address,
                        std::vector<Operand> operands) {
  const bool may_be_short = space == Space::kShared || space == Space::kLocal;
  operands[0] = d.In(address[0], may_be_short ? kB32 : kB64, /*loose=*/true);
  if (!operands[0].wide()) {
    operands[0] = d.Compute(Map([](uint32_t a) -> uint64_t { return a; }), 64, {operands[0]});
  }
  const std::optional<uint64_t> offset = address.size() > 1 ? ParseNumber(address[1]) : 0;
  if (!offset || address.size() > 2) d.Fail("unknown address");
  Instruction& instruction = d.Emit(run, operands);
  instruction.space = space;
  instruction.immediate = offset.value_or(0);
  return instruction;
}

bool DecodeAccess(Statement& s, Decoder& d) {
  if (s.name == "ld" || s.name == "ldu" || s.name == "st") {
    DecodeLoadOrStore(s, d);
  } else if (s.name == "atom") {
    DecodeAtomic(s, d);
  } else if (s.name == "cp" && s.Take("async")) {
    DecodeAsyncCopy(s, d);
  } else if (s.name == "cvta") {
    DecodeAddressConversion(s, d);
  } else if (s.name == "fence" || s.name == "membar") {
    TakeOrdering(s);
  } else {
    return false;
  }
  return true;
}

}  // namespace pliant::standin
