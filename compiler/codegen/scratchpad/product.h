// Multiplies on the array.
//
// Both operands pass through the unified buffer to A and B, a tile at a time, and the sums stay in
// C until the epilogue reads them there. Each buffer has several slots, so all the queues work at
// once.
#ifndef PLIANT_COMPILER_CODEGEN_SCRATCHPAD_PRODUCT_H_
#define PLIANT_COMPILER_CODEGEN_SCRATCHPAD_PRODUCT_H_

#include "compiler/codegen/scratchpad/tiles.h"
#include "fusion/epilogue.h"

namespace pliant::codegen::scratchpad {

// Some consecutive rows of one matrix.
struct RowBlock {
  RowBlock(const Tiles& tiles, shape::Expr matrices, shape::Expr all_rows);

  // Emits `body` for each block of at most `size` rows, and sets the values below for it.
  void ForEach(Tiles& tiles, Number size, llvm::function_ref<void()> body);
  // In this scope, `row` and `within` stand for the block's row of that number.
  void Bind(Tiles& tiles, Value number) const;

  shape::Dims extents;              // {matrices, rows of each}
  shape::Expr matrix, row, within;  // Variables
  Value first, count;
  Value ordinal;  // How many blocks came before it
};

// All of A, B and C, which the matmuls of a launch share.
struct ArrayBuffers {
  explicit ArrayBuffers(Tiles& tiles);

  Value a, b, c;
};

class Product {
 public:
  // Make it outside all loops. It takes at most `panel_bytes` for rows of the left operand.
  Product(Tiles& tiles, const ArrayBuffers& array, const fusion::Section& section,
          int64_t panel_bytes);

  // Computes and stores the section's values for all the columns of `block`.
  void Emit(const RowBlock& block);

 private:
  ir::Index IndexOf(const RowBlock& block, shape::Expr row, shape::Expr column) const;
  Value Dense(Value memory, Value columns, int64_t bytes);
  // Computes a tile of an operand into `memory`.
  void Fill(Value memory, Value rows, Value columns, int64_t most_rows,
            llvm::function_ref<ir::Element(Value row, Value column)> element);
  // Sends such a tile on to the next slot of `buffer`, and gives its view there.
  Value Feed(Value memory, Value buffer, Value rows, Value columns);

  Tiles& tiles_;
  Builder& b_;
  const ArrayBuffers& array_;
  const fusion::Section& section_;
  ir::MatmulOp matmul_;
  const mlir::Type type_;  // Of both operands, as the array takes them
  const shape::Expr depth_, steps_;
  int64_t panel_slots_ = 0;
  Value panel_, right_;
};

}  // namespace pliant::codegen::scratchpad

#endif  // PLIANT_COMPILER_CODEGEN_SCRATCHPAD_PRODUCT_H_
