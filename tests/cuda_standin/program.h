// PTX in the form that the interpreter runs.
#ifndef PLIANT_TESTS_CUDA_STANDIN_PROGRAM_H_
#define PLIANT_TESTS_CUDA_STANDIN_PROGRAM_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/cuda_standin/memory.h"

namespace pliant::standin {

class Block;

struct Type {
  enum Kind : uint8_t { kBits, kUnsigned, kSigned, kFloat, kBrainFloat, kPredicate };

  Kind kind = kBits;
  uint8_t bits = 0;
  bool packed = false;  // Two of them, as in f16x2

  bool is_float() const { return kind == kFloat || kind == kBrainFloat; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kPred = {Type::kPredicate, 1};
inline constexpr Type kB16 = {Type::kBits, 16};
inline constexpr Type kB32 = {Type::kBits, 32};
inline constexpr Type kB64 = {Type::kBits, 64};
inline constexpr Type kF16 = {Type::kFloat, 16};
inline constexpr Type kBf16 = {Type::kBrainFloat, 16};
inline constexpr Type kF32 = {Type::kFloat, 32};
inline constexpr Type kF64 = {Type::kFloat, 64};

// A register or a constant. A slot has a 32-bit cell for each thread; 64-bit cells take two slots.
// A predicate is 0 or 1. The upper half of a 16-bit value's cell means nothing.
struct Operand {
  uint32_t slot = 0;
  uint8_t bits = 0;

  bool wide() const { return bits == 64; }
};

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParameter };

// Where shared and local memory appear among generic addresses.
inline constexpr uint64_t kSharedWindow = uint64_t{1} << 57;
inline constexpr uint64_t kLocalWindow = uint64_t{1} << 58;
// The first address of those two spaces, and of the parameters.
inline constexpr uint64_t kFirstAddress = 1024;

// A shuffle waits for the threads that it names, and kWholeWarp for all 32.
enum class Flow : uint8_t {
  kNext,
  kBranch,
  kIndexedBranch,
  kBarrier,
  kShuffle,
  kWholeWarp,
  kExit,
  kTrap,
};

struct Instruction;
// Runs an instruction for the block's active threads.
using Handler = void (*)(const Instruction&, Block&);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::kNext;
  Space space = Space::kGeneric;
  bool negated = false;  // Of the guard
  uint8_t count = 1;     // Elements of a vector access
  Operand guard;         // No bits if there is none
  std::array<Operand, 14> operands;
  int64_t immediate = 0;  // An address's offset, or an index into Kernel::targets
  std::string_view text;
};

// The special registers. The first four have three dims each.
enum Special { kTid = 0, kNtid = 3, kCtaid = 6, kNctaid = 9, kLaneid = 12 };

struct Kernel {
  struct Parameter {
    uint64_t offset = 0;
    uint64_t bytes = 0;
    uint64_t pointee_alignment = 1;
  };

  std::string_view name;
  std::vector<Parameter> parameters;
  uint64_t parameter_bytes = 0;
  uint64_t local_bytes = 0;
  uint64_t max_threads = 1024;
  std::array<uint64_t, 3> required_threads = {};  // Zeros if any will do
  std::vector<Instruction> code;
  std::vector<std::vector<uint32_t>> targets;  // Of each branch
  uint32_t slots = 0;
  std::vector<std::pair<Operand, uint64_t>> constants;
  std::vector<std::pair<Operand, int>> specials;
};

// Holds views of its own text, so it must stay where it was parsed.
struct Program {
  std::string text;
  int version = 0;     // 70 for PTX 7.0
  int capability = 0;  // 80 for sm_80
  std::map<std::string_view, Kernel> kernels;
  std::vector<uint64_t> tables;  // Allocations for .global and .const variables
};

// Decodes `program.text`. Returns what is wrong with it, or is not supported, or else nothing.
std::string Parse(Program& program, Memory& memory);

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_PROGRAM_H_
