#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/schedules/tile_product.h"

namespace pliant::codegen::gpu {

shape::Dims TilesOf(ir::MatmulOp matmul, int64_t tile_rows, int64_t tile_columns) {
  const llvm::ArrayRef<shape::Expr> dims = ir::DimsOf(matmul);
  return {dims.back().context().Product(dims.drop_back(2)),
          shape::CeilDiv(dims.drop_back().back(), tile_rows),
          shape::CeilDiv(dims.back(), tile_columns)};
}

void AddMatmul(VersionBuilder& version, const fusion::Section& section, int64_t tile_rows) {
  AddBlocks(version, [&](Block& block) {
    ir::MatmulOp matmul = section.matmul;
    const shape::Dims tiles = TilesOf(matmul, tile_rows, kTileColumns);
    const ir::Index tile = block.ItemIn(tiles);
    const Panel left(block, kTileDepth, tile_rows, ir::DTypeOf(matmul));
    const Panel right(block, kTileDepth, kTileColumns, ir::DTypeOf(matmul));
    TileProduct product(block, matmul, tile[0], block.at.Emit(tile[1] * tile_rows), tile_rows,
                        right);
    const mlir::Value first_column = block.at.Emit(tile[2] * kTileColumns);
    product.Finish(product.Multiply(left, first_column), first_column, section.values);
    return block.indexing.Product(tiles);
  });
}

}  // namespace pliant::codegen::gpu
