// Describes a kind of device: its memory, how wide it works, what it multiplies with, and which
// library calls it has.
//
// The passes, the planner and the schedules decide by these fields, and never by a target's name.
// For example, the operands of a matmul stay 16 bits wide if an instruction takes them so.
#ifndef PLIANT_COMPILER_CODEGEN_TARGET_H_
#define PLIANT_COMPILER_CODEGEN_TARGET_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/codegen/kernel.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::codegen {

// A multiply-accumulate instruction.
//
// It works on words. A word is 32 bits of one row of the left operand, or of one column of the
// right one, that are consecutive along K: one f32, two 16-bit values or four bytes.
struct Instruction {
  enum class Shape {
    kLanes,      // One row by a vector of columns, one word deep
    kPairs,      // Two rows by two columns, two words deep
    kTiles,      // 16 rows by 16 columns, 16 words deep, in registers of their own
    kFragments,  // 16 rows by 8 columns, 8 words deep, in the registers of a whole warp
    kMatrices,   // Cooperative matrices, whose sizes only the device knows
  };

  const char* name;
  // Of f32, in the vectors that it works on. 0 means any number.
  int lanes;
  // The extension that it belongs to, or "". For a CPU that is in LLVM's spelling. For another
  // device it is among Target::abilities.
  const char* feature;
  ir::DType lhs, rhs, sums;
  // Null for a plain multiplication and addition.
  const char* intrinsic = nullptr;
  Shape shape = Shape::kLanes;
  // Whether the intrinsic takes the sums. If not, its result is added to them.
  bool accumulates = true;
  // Whether it takes the right operand first.
  bool swaps = false;
  // For sums of i16, of which a word has two: the intrinsic that adds them up to 32 bits.
  const char* widens = nullptr;

  int64_t word_depth() const { return 4 / ir::ByteSize(lhs); }
  int64_t words() const {
    if (shape == Shape::kFragments) return 8;
    return shape == Shape::kLanes ? 1 : shape == Shape::kPairs ? 2 : 16;
  }
};

struct Memory {
  // If the device has memory of its own, the runtime copies inputs and outputs, and the kernels
  // that the device refuses run on the CPU.
  bool is_the_hosts = false;
  // Whole tensors start on a multiple of this many bytes. 0 promises only the element's size.
  int64_t alignment = 0;
  // The scratch that a launch has on every device of this kind, if there is a limit. A version that
  // may need more gets a guard that asks the actual device.
  std::optional<int64_t> scratch_bytes;
  // LLVM's numbers for the address spaces of tensors and of scratch.
  unsigned tensor_space = 0;
  unsigned scratch_space = 0;
};

struct Target {
  // These five go into the compiled model, where proto::Code describes them. The runtime finds its
  // driver by `name`.
  std::string name;
  std::string level;
  std::string architecture;
  std::string features;  // Separated by commas
  uint32_t abi_version = 0;

  bool has_settings = false;  // Whether its factory reads those of CompileOptions::target
  Memory memory;
  // What only the device can tell, by the names in its ral::Properties. Guards may read these.
  std::vector<std::string> abilities;

  // How many f32 one thread takes at once, and whether a register really holds them all. Whole
  // vectors then repay the shuffles and branches that avoid gathers and masks.
  int lanes = 1;
  bool has_vector_registers = false;
  // The threads that compute a work item together, and how many of them exchange registers: at
  // most, and on every device. All are 0 where one thread computes an item alone.
  int block_threads = 0;
  int group_threads = 0;
  int least_group_threads = 0;
  // Whether 32-bit indices are so much faster that each version is built with them first.
  bool prefers_narrow_indices = false;
  // The most buffers and scalars that a function can take, and whether it can call sin and the
  // like.
  int64_t most_arguments = INT64_MAX;
  bool has_c_library = false;
  // If so, no f64 is used for accuracy that the model did not ask for.
  bool has_slow_f64 = false;
  // If not, a device may round the product in a multiply-add, and divide through a reciprocal.
  bool rounds_exactly = true;
  // If not, a driver may silently end a thread's loops, so each kernel tests for that.
  bool finishes_loops = true;
  // Whether its kernels can read their sizes from memory, as deferred_sizes.h describes. They must
  // all come from VersionBuilder::AddLaunch, and be given one item at a time.
  bool reads_sizes = false;

  // What matmuls are generated from, the fastest first, and how many rows of how many vectors of
  // sums fit the registers.
  std::vector<Instruction> instructions;
  int tile_rows = 0;
  int tile_vectors = 0;

  // The calls that the device's driver answers without generated code.
  std::set<proto::LibraryCall::FunctionCase> library;

  bool Has(llvm::StringRef feature) const {
    return llvm::is_contained(llvm::split(features, ','), feature);
  }
  bool Multiplies(ir::DType dtype) const {
    return llvm::any_of(instructions, [=](const Instruction& row) { return row.lhs == dtype; });
  }
  int64_t tile_columns() const { return int64_t{tile_vectors} * lanes; }
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_TARGET_H_
