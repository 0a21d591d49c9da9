// What the schedules of a scratchpad accelerator emit their loops over tiles with.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_TILES_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_TILES_H_

#include <array>
#include <cstdint>

#include "compiler/codegen/scratchpad/ops.h"
#include "compiler/codegen/version_builder.h"
#include "ral/scratchpad/chip.h"

namespace pliant::codegen::scratchpad {

inline constexpr int64_t kSumBytes = 4;

// The most that a tile holds. A tile at the end of a tensor is smaller, so one kernel serves all
// shapes.
struct TileSizes {
  // The sizes that suit `chip`, with tiles `divisor` times smaller for a kernel that has many of
  // them.
  TileSizes(const ral::scratchpad::Chip& chip, int64_t divisor);

  int64_t elements;
  // The array multiplies `rows` by `side` with `side` by `side` at a time.
  int64_t rows, side;
  // Of the unified buffer, for the rows of a matmul that it keeps while all the columns pass.
  int64_t panel_bytes;
};

struct Tiles : Body {
  Tiles(const Body& body, const TileSizes& tile_sizes) : Body(body), sizes(tile_sizes) {}

  // Emits `element` once, for all the rows and columns of a tile. The tile may be empty. `most` is
  // as for sp.each.
  using Most = std::array<int64_t, 3>;
  void Each(Number rows, Number columns, Most most,
            llvm::function_ref<void(Value row, Value column)> element);

  // Cuts `count` into parts of at most `size`, and gives `part` each one's start and length.
  void ForEachPart(Number count, Number size,
                   llvm::function_ref<void(Value first, Value length)> part);
  // The most lines of that length that fit a tile, and at least 1.
  shape::Expr LinesInTile(shape::Expr length) const;
  // For a tile of such lines.
  Most MostFor(shape::Expr lines, shape::Expr length) const;
  // Emits `element` for all of `lines` by `length`, with the two variables of `position` bound.
  void Sweep(const shape::Dims& extents, const ir::Index& position,
             llvm::function_ref<void()> element);

  Value NewBuffer(int64_t elements, ir::DType dtype);
  // Computes `element`, and writes it to its places.
  void Produce(const ir::Element& element);

  // Reduces some rows. `bind` is given each one's number among them, and returns its index in
  // `reduce`.
  void ReduceRows(ir::ReduceOp reduce, Value rows, shape::Expr all_rows,
                  llvm::function_ref<ir::Index(Value row)> bind);

  const TileSizes sizes;
};

// Adds a launch, whose one item runs all that `schedule` emits.
void AddTiles(VersionBuilder& version, const TileSizes& sizes,
              llvm::function_ref<void(Tiles&)> schedule);

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_TILES_H_
