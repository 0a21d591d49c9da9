#include <algorithm>
#include <vector>

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/tensor_cores/schedules.h"
#include "compiler/codegen/gpu/tensor_cores/shared_tiles.h"

namespace pliant::codegen::gpu {
namespace {

// The squares of a block's tile that one warp computes, and its part of each slice.
class WarpTile {
 public:
  WarpTile(Block& block, const Instruction& instruction, const Tiling& tiling)
      : block_(block),
        instruction_(instruction),
        down_(tiling.rows / tiling.row_warps / kFragmentLines),
        across_(tiling.columns / tiling.column_warps / kFragmentLines),
        parts_(block.threads / block.warp / tiling.row_warps / tiling.column_warps),
        fragments_(tiling.words / kFragmentWords / parts_) {
    Builder& b = block.b;
    const auto position = [&](int64_t before, int64_t count) {
      return b.Apply(Binary::kRemU, block.ThreadOver(block.warp * before), count);
    };
    row_ = b.Mul(position(1, tiling.row_warps), down_ * kFragmentLines);
    column_ = b.Mul(position(tiling.row_warps, tiling.column_warps), across_ * kFragmentLines);
    part_ = position(tiling.row_warps * tiling.column_warps, parts_);
  }

  int64_t parts() const { return parts_; }

  Values Zeros() const {
    Builder& b = block_.b;
    return Values(down_ * across_ * kSumsForThread,
                  b.Constant(0, MemoryType(b, instruction_.sums)));
  }

  Values Add(Values sums, const OperandTile& left, Value left_place, const OperandTile& right,
             Value right_place) const {
    Builder& b = block_.b;
    const int64_t depth = kFragmentWords * instruction_.word_depth();
    for (int64_t fragment = 0; fragment < fragments_; ++fragment) {
      const Value step = b.Add(b.Mul(part_, fragments_ * depth), fragment * depth);
      std::vector<Values> columns(across_);
      for (int64_t j = 0; j < across_; ++j)
        columns[j] = right.Fragments(right_place, Column(j), step);
      for (int64_t i = 0; i < down_; ++i) {
        const Values rows = left.Fragments(left_place, Row(i), step);
        for (int64_t j = 0; j < across_; ++j)
          MultiplySquare(b, instruction_, rows, columns[j], Square(sums, i, j));
      }
    }
    return sums;
  }

  void Put(Values sums, const SumTile& tile, Value memory) const {
    for (int64_t i = 0; i < down_; ++i) {
      for (int64_t j = 0; j < across_; ++j)
        PutSquare(block_, tile, memory, part_, Row(i), Column(j), Square(sums, i, j));
    }
  }

 private:
  Value Row(int64_t i) const { return block_.b.Add(row_, i * kFragmentLines); }
  Value Column(int64_t j) const { return block_.b.Add(column_, j * kFragmentLines); }
  llvm::MutableArrayRef<Value> Square(Values& sums, int64_t i, int64_t j) const {
    return llvm::MutableArrayRef(sums).slice((i * across_ + j) * kSumsForThread, kSumsForThread);
  }

  Block& block_;
  const Instruction& instruction_;
  const int64_t down_, across_;  // Squares
  const int64_t parts_;
  const int64_t fragments_;  // Along K, of each slice
  Value row_, column_, part_;
};

}  // namespace

void AddTensorMatmul(VersionBuilder& version, const fusion::Section& section,
                     const Tiling& tiling) {
  AddBlocks(version, [&](Block& block) {
    block.ShareUnitAmong(tiling.resident_blocks);
    Builder& b = block.b;
    ir::MatmulOp matmul = section.matmul;
    const Instruction& instruction = *FindTensorInstruction(block.target, matmul);
    const shape::Dims tiles = TilesOf(matmul, tiling.rows, tiling.columns);
    const ir::Index tile = block.ItemIn(tiles);
    const Value first_row = block.at.Emit(tile[1] * tiling.rows);
    const Value first_column = block.at.Emit(tile[2] * tiling.columns);
    const int64_t steps = tiling.words * instruction.word_depth();
    using enum OperandTile::Side;
    OperandTile left(block, instruction, matmul, kLeft, tile[0], tiling.rows, steps);
    OperandTile right(block, instruction, matmul, kRight, tile[0], tiling.columns, steps);
    const WarpTile warp(block, instruction, tiling);
    const Pipeline pipeline = {tiling.stages, left.bytes() + right.bytes(), b.Int(0),
                               block.at.Emit(ir::DimsOf(matmul.getLhs()).back()), steps};
    const SumTile result = {tiling.rows, tiling.columns, warp.parts()};
    const Value memory =
        block.ReserveScratch(std::max(pipeline.bytes(), result.bytes()), ir::DType::kU8);

    const auto fetch = [&](Value place, Value first_step) {
      left.Fetch(place, first_row, first_step);
      right.Fetch(b.Offset(place, left.bytes()), first_column, first_step);
    };
    const auto multiply = [&](Value place, Value /*first_step*/, ValueRange sums) {
      return warp.Add(sums, left, place, right, b.Offset(place, left.bytes()));
    };
    warp.Put(pipeline.Run(block, memory, warp.Zeros(), fetch, multiply), result, memory);
    result.Finish(block, memory, section, tile);
    return block.indexing.Product(tiles);
  });
}

}  // namespace pliant::codegen::gpu
