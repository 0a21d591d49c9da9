// The instructions on tiles: those of the vector unit, the DMA engines and the array.
#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ral/scratchpad/arithmetic.h"
#include "ral/scratchpad/core.h"
#include "shape_analysis/status.h"

namespace pliant::ral::scratchpad {
namespace {

using enum Opcode;

// A quotient, a square root and an element at an address of its own count as so many operations.
constexpr int64_t kSlowOperation = 4;

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// With a size that the compiler knows, this is one move.
void CopyElement(std::byte* to, const std::byte* from, int64_t bytes) {
  switch (bytes) {
    case 1:
      *to = *from;
      break;
    case 2:
      std::memmove(to, from, 2);
      break;
    case 4:
      std::memmove(to, from, 4);
      break;
    default:
      std::memmove(to, from, 8);
  }
}

int64_t ReadI64(const std::byte* place) {
  int64_t x = 0;
  std::memcpy(&x, place, sizeof x);
  return x;
}

}  // namespace

void Core::CopyTile(const Tile& to, const Tile& from, Extent extent) {
  const int64_t bytes = to.bytes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    if (to.column_stride == bytes && from.column_stride == bytes) {
      std::memmove(to.At(row, 0), from.At(row, 0), extent.columns * bytes);
    } else if (to.column_stride == bytes && from.column_stride == 0) {
      CopyElement(to.At(row, 0), from.At(row, 0), bytes);
      for (int64_t done = 1; done < extent.columns; done *= 2)
        std::memcpy(to.At(row, done), to.At(row, 0), std::min(done, extent.columns - done) * bytes);
    } else {
      for (int64_t column = 0; column < extent.columns; ++column)
        CopyElement(to.At(row, column), from.At(row, column), bytes);
    }
  }
}

const std::byte* Core::Dense(const Tile& tile, Extent extent, std::vector<std::byte>& copy) {
  const int64_t line = extent.columns * tile.bytes;
  if (tile.column_stride == tile.bytes && (extent.rows == 1 || tile.row_stride == line))
    return tile.first;
  if (std::ssize(copy) < extent.rows * line) copy.resize(extent.rows * line);
  CopyTile({copy.data(), line, tile.bytes, tile.bytes}, tile, extent);
  return copy.data();
}

int64_t Core::VectorCycles(Extent extent, int64_t bytes) const {
  return CeilDiv(extent.rows * extent.columns * CeilDiv(bytes, 4), chip_.vector);
}

absl::StatusOr<int64_t> Core::RunOnTiles(const Instruction& instruction) {
  const Extent extent = {ValueOf(instruction.operands[0]), ValueOf(instruction.operands[1])};
  const int64_t most = std::max({chip_.unified, chip_.a, chip_.b, chip_.c});
  if (std::min(extent.rows, extent.columns) < 0 || __int128{extent.rows} * extent.columns > most)
    return absl::OutOfRangeError(
        absl::StrCat("no buffer has room for a tile of ", extent.rows, " by ", extent.columns));
  if (extent.rows == 0 || extent.columns == 0) return 0;
  switch (instruction.opcode) {
    case kIota:
      return Iota(instruction, extent);
    case kFold:
      return Fold(instruction, extent);
    case kReport:
      return Report(instruction, extent);
    case kDma:
      return instruction.operands.size() == 4 ? Transfer(instruction, extent)
                                              : TransferIndexed(instruction, extent);
    case kGather:
    case kScatter:
      return TransferIndexed(instruction, extent);
    case kMatmul:
      return Multiply(instruction, extent);
    default:
      return Compute(instruction, extent);
  }
}

absl::StatusOr<int64_t> Core::Compute(const Instruction& instruction, Extent extent) {
  const int64_t bytes = BytesOf(instruction.type);
  std::array<const std::byte*, 3> sources = {};
  for (size_t i = 0; i + 3 < instruction.operands.size(); ++i) {
    const bool is_test = instruction.opcode == kSelect && i == 0;
    PLIANT_ASSIGN_OR_RETURN(const Tile source,
                            Use(instruction.operands[i + 3], extent, is_test ? 1 : bytes));
    sources[i] = Dense(source, extent, copies_[i]);
  }
  PLIANT_ASSIGN_OR_RETURN(const Tile to, Use(instruction.operands[2], extent,
                                             BytesOf(instruction.result), /*writes=*/true));
  auto* const result = const_cast<std::byte*>(Dense(to, extent, copies_.back()));
  FindLanes(instruction.opcode, instruction.type, instruction.result)(result, sources.data(),
                                                                      extent.rows * extent.columns);
  if (result != to.first)
    CopyTile(to, {result, extent.columns * to.bytes, to.bytes, to.bytes}, extent);
  const bool is_slow =
      instruction.opcode == kDiv || instruction.opcode == kRem || instruction.opcode == kSqrt;
  return VectorCycles(extent, std::max(bytes, to.bytes)) * (is_slow ? kSlowOperation : 1);
}

absl::StatusOr<int64_t> Core::Iota(const Instruction& instruction, Extent extent) {
  const auto number = [&](int position) -> uint64_t {
    return ValueOf(instruction.operands[position]);
  };
  PLIANT_ASSIGN_OR_RETURN(const Tile to,
                          Use(instruction.operands[2], extent, sizeof(int64_t), /*writes=*/true));
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; ++column) {
      const uint64_t x = number(3) + row * number(4) + column * number(5);
      std::memcpy(to.At(row, column), &x, sizeof x);
    }
  }
  return VectorCycles(extent, to.bytes);
}

// The halves of a row are combined until one element is left, which limits rounding error.
absl::StatusOr<int64_t> Core::Fold(const Instruction& instruction, Extent extent) {
  const int64_t bytes = BytesOf(instruction.type);
  const Lanes combine = FindLanes(instruction.folded, instruction.type, instruction.type);
  PLIANT_ASSIGN_OR_RETURN(const Tile from, Use(instruction.operands[3], extent, bytes));
  PLIANT_ASSIGN_OR_RETURN(const Tile to,
                          Use(instruction.operands[2], {extent.rows, 1}, bytes, /*writes=*/true));
  std::vector<std::byte> terms(extent.columns * bytes);
  const auto add = [&](std::byte* totals, const std::byte* more, int64_t count) {
    const std::byte* const operands[] = {totals, more};
    combine(totals, operands, count);
  };
  for (int64_t row = 0; row < extent.rows; ++row) {
    CopyTile({terms.data(), 0, bytes, bytes}, {from.At(row, 0), 0, from.column_stride, bytes},
             {1, extent.columns});
    for (int64_t left = extent.columns; left > 1; left -= left / 2)
      add(terms.data(), &terms[(left - left / 2) * bytes], left / 2);
    add(to.At(row, 0), terms.data(), 1);
  }
  return VectorCycles(extent, bytes);
}

absl::StatusOr<int64_t> Core::Report(const Instruction& instruction, Extent extent) {
  const int64_t field = ValueOf(instruction.operands[4]);
  if (field < 0 || field >= std::ssize(fault_))
    return absl::OutOfRangeError(absl::StrCat("a fault has no field ", field));
  PLIANT_ASSIGN_OR_RETURN(const Tile mask, Use(instruction.operands[2], extent, 1));
  PLIANT_ASSIGN_OR_RETURN(const Tile values, Use(instruction.operands[3], extent, sizeof(int64_t)));
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns && !fault_[field]; ++column) {
      if (*mask.At(row, column) != std::byte{0}) fault_[field] = ReadI64(values.At(row, column));
    }
  }
  return VectorCycles(extent, 1);
}

// In device memory, each run of neighbouring bytes takes whole cycles. It may lie along either
// axis.
absl::StatusOr<int64_t> Core::Transfer(const Instruction& instruction, Extent extent) {
  const int64_t bytes = BytesOf(instruction.type);
  PLIANT_ASSIGN_OR_RETURN(const Tile from, Use(instruction.operands[3], extent, bytes));
  PLIANT_ASSIGN_OR_RETURN(const Tile to,
                          Use(instruction.operands[2], extent, bytes, /*writes=*/true));
  CopyTile(to, from, extent);
  const int64_t total = extent.rows * extent.columns * bytes;
  if (instruction.queue > Queue::kStore) return CeilDiv(total, chip_.array_dma);
  const Tile& far = instruction.queue == Queue::kLoad ? from : to;
  int64_t run = bytes;
  for (int turn = 0; turn < 2; ++turn) {
    if (extent.columns > 1 && far.column_stride == run) run *= std::exchange(extent.columns, 1);
    if (extent.rows > 1 && far.row_stride == run) run *= std::exchange(extent.rows, 1);
  }
  return total / run * CeilDiv(run, chip_.memory_dma);
}

absl::StatusOr<int64_t> Core::TransferIndexed(const Instruction& instruction, Extent extent) {
  const std::vector<Operand>& operands = instruction.operands;
  const int64_t bytes = BytesOf(instruction.type);
  const bool scatters = instruction.opcode == kScatter || instruction.queue == Queue::kStore;
  const Operand& far = operands[scatters ? 2 : 3];
  const Memory& memory = MemoryOf(far);
  PLIANT_ASSIGN_OR_RETURN(const Tile near,
                          Use(operands[scatters ? 3 : 2], extent, bytes, !scatters));
  std::vector<Tile> extras;  // The mask, and then offsets
  for (size_t i = 4; i < operands.size(); ++i) {
    PLIANT_ASSIGN_OR_RETURN(extras.emplace_back(),
                            Use(operands[i], extent, i == 4 ? 1 : sizeof(int64_t)));
  }
  // A run of neighbouring bytes is checked once it has ended, or has left the buffer.
  int64_t cycles = 0;
  __int128 begin = 0;
  __int128 end = 0;
  const auto end_run = [&] {
    if (begin == end) return absl::OkStatus();
    cycles += CeilDiv(static_cast<int64_t>(end - begin), chip_.memory_dma);
    return Use(memory, begin, end, scatters);
  };
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; ++column) {
      std::byte* const own = near.At(row, column);
      if (!extras.empty() && *extras[0].At(row, column) == std::byte{0}) {
        if (!scatters) std::memset(own, 0, bytes);
        continue;
      }
      uint64_t address = ValueOf(far) + static_cast<uint64_t>(row) * registers_[far.row_stride] +
                         static_cast<uint64_t>(column) * registers_[far.column_stride];
      for (size_t i = 1; i < extras.size(); ++i) address += ReadI64(extras[i].At(row, column));
      if (const auto at = static_cast<int64_t>(address); at != end) {
        PLIANT_RETURN_IF_ERROR(end_run());
        begin = end = at;
      }
      end += bytes;
      if (begin < 0 || end > std::ssize(memory.bytes)) return end_run();
      std::byte* const other = &memory.bytes[address];
      CopyElement(scatters ? other : own, scatters ? own : other, bytes);
    }
  }
  PLIANT_RETURN_IF_ERROR(end_run());
  return instruction.opcode == kDma ? cycles : kSlowOperation * VectorCycles(extent, bytes);
}

// The array holds a square of B while the rows of A pass through, a row a cycle. It loads the next
// square meanwhile, which takes as many cycles as it has rows.
absl::StatusOr<int64_t> Core::Multiply(const Instruction& instruction, Extent extent) {
  const std::vector<Operand>& operands = instruction.operands;
  const int64_t depth = ValueOf(operands[5]);
  const int64_t bytes = instruction.type == Type::kF32 ? 4 : 1;
  if (depth < 0 || __int128{depth} * extent.rows > chip_.a ||
      __int128{depth} * extent.columns > chip_.b)
    return absl::OutOfRangeError(
        absl::StrCat("buffers A and B have no room for a depth of ", depth));
  PLIANT_ASSIGN_OR_RETURN(const Tile c, Use(operands[2], extent, 4, /*writes=*/true));
  auto* const sums = const_cast<std::byte*>(Dense(c, extent, copies_[2]));
  if (*BytesOfRegister(operands[6]) == std::byte{0})
    std::memset(sums, 0, extent.rows * extent.columns * c.bytes);
  if (depth > 0) {
    PLIANT_ASSIGN_OR_RETURN(const Tile a, Use(operands[3], {extent.rows, depth}, bytes));
    PLIANT_ASSIGN_OR_RETURN(const Tile b, Use(operands[4], {depth, extent.columns}, bytes));
    AddProduct(instruction.type, sums, Dense(a, {extent.rows, depth}, copies_[0]),
               Dense(b, {depth, extent.columns}, copies_[1]), extent.rows, extent.columns, depth);
  }
  if (sums != c.first) CopyTile(c, {sums, extent.columns * c.bytes, c.bytes, c.bytes}, extent);
  multiply_adds_ += extent.rows * extent.columns * depth;
  const int64_t squares =
      CeilDiv(std::max<int64_t>(depth, 1), chip_.array) * CeilDiv(extent.columns, chip_.array);
  return squares * std::max(extent.rows, chip_.array);
}

}  // namespace pliant::ral::scratchpad
