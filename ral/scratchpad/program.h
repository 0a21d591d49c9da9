// The code of a compiled model, which is text. instructions.h says what the instructions do.
//
//   function double       # Doubles `work` integers.
//     dma.i64 1, work, ub[0 0 8], m0[0 0 8]
//     signal.load 0
//     wait.vector.load 0
//     mul.i64 1, work, ub[0 0 8], ub[0 0 8], 2
//     ...
//   end:                  # A label
#ifndef PLIANT_RAL_SCRATCHPAD_PROGRAM_H_
#define PLIANT_RAL_SCRATCHPAD_PROGRAM_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ral/scratchpad/instructions.h"

namespace pliant::ral::scratchpad {

struct Program {
  static constexpr uint32_t kWorkRegister = 0;

  std::string name;
  std::vector<Instruction> instructions;
  // As a launch starts. A label is the position of its instruction.
  std::vector<int64_t> registers = {0};
  std::vector<std::pair<size_t, uint32_t>> scalars;  // Each one's position, and its register
  size_t buffers = 0;                                // How many a launch must have
  std::set<size_t> loaded, stored;  // The positions of those that a DMA reads, and writes
};

// Reads and verifies each function. An error gives the line.
absl::StatusOr<std::map<std::string, Program>> Assemble(absl::string_view text);

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_PROGRAM_H_
