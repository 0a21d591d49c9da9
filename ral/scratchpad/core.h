// Simulates the chip: it computes each instruction as it is issued, checks it, and counts its
// cycles.
#ifndef PLIANT_RAL_SCRATCHPAD_CORE_H_
#define PLIANT_RAL_SCRATCHPAD_CORE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ral/device.h"
#include "ral/scratchpad/chip.h"
#include "ral/scratchpad/clocks.h"
#include "ral/scratchpad/ordering.h"
#include "ral/scratchpad/program.h"

namespace pliant::ral::scratchpad {

class Core {
 public:
  static absl::StatusOr<std::unique_ptr<Core>> Create(const Chip& chip);

  explicit Core(const Chip& chip) : chip_(chip) {}

  // `buffers` are those of the launch, with their sizes. Returns the fault that the program
  // reported, whose site is 0 if there is none. It fails at an access outside a buffer, and at a
  // use before its wait.
  absl::StatusOr<PliantFault> Run(const Program& program, const Launch& launch,
                                  absl::Span<const absl::Span<std::byte>> buffers);

  const Chip& chip() const { return chip_; }
  Activity TakeActivity();

 private:
  struct Memory {
    Space space;
    absl::Span<std::byte> bytes;
    absl::Span<Ordering::Block> blocks;  // None if only one queue uses it
  };
  struct Extent {
    int64_t rows = 0, columns = 0;
  };
  // An operand that has been checked.
  struct Tile {
    std::byte* At(int64_t row, int64_t column) const {
      return first + row * row_stride + column * column_stride;
    }

    std::byte* first = nullptr;
    int64_t row_stride = 0, column_stride = 0;
    int64_t bytes = 0;  // Of an element
  };

  absl::Status RunInstructions(const Program& program, const StopSignal* stop);
  absl::Status RunEvent(const Instruction& instruction);
  // These return the cycles that the instruction takes.
  absl::StatusOr<int64_t> RunOnTiles(const Instruction& instruction);
  absl::StatusOr<int64_t> Compute(const Instruction& instruction, Extent extent);
  absl::StatusOr<int64_t> Iota(const Instruction& instruction, Extent extent);
  absl::StatusOr<int64_t> Fold(const Instruction& instruction, Extent extent);
  absl::StatusOr<int64_t> Report(const Instruction& instruction, Extent extent);
  absl::StatusOr<int64_t> Transfer(const Instruction& instruction, Extent extent);
  absl::StatusOr<int64_t> TransferIndexed(const Instruction& instruction, Extent extent);
  absl::StatusOr<int64_t> Multiply(const Instruction& instruction, Extent extent);

  int64_t ValueOf(const Operand& operand) const { return registers_[operand.value]; }
  std::byte* BytesOfRegister(const Operand& operand) {
    return reinterpret_cast<std::byte*>(&registers_[operand.value]);
  }
  const Memory& MemoryOf(const Operand& operand) const;
  absl::Status Use(const Memory& memory, __int128 begin, __int128 end, bool writes);
  absl::StatusOr<Tile> Use(const Operand& operand, Extent extent, int64_t bytes,
                           bool writes = false);
  // The tile's elements one after another: in place if they lie so, and otherwise in `copy`.
  static const std::byte* Dense(const Tile& tile, Extent extent, std::vector<std::byte>& copy);
  static void CopyTile(const Tile& to, const Tile& from, Extent extent);
  int64_t VectorCycles(Extent extent, int64_t bytes) const;

  const Chip chip_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> storage_;
  std::vector<Memory> on_chip_;  // From Space::kUnified on
  Clocks clocks_;
  Ordering ordering_;
  int64_t multiply_adds_ = 0;
  std::array<std::vector<std::byte>, 4> copies_;

  // Of the launch in progress
  std::vector<Memory> on_device_;
  std::vector<int64_t> registers_;
  std::array<std::optional<int64_t>, 3> fault_;
  const Instruction* current_ = nullptr;
};

}  // namespace pliant::ral::scratchpad

#endif  // PLIANT_RAL_SCRATCHPAD_CORE_H_
