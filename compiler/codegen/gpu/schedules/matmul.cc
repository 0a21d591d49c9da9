#include "compiler/codegen/gpu/schedules.h"
#include "compiler/codegen/gpu/schedules/sum_tile.h"
#include "compiler/codegen/gpu/schedules/tile_product.h"

namespace pliant::codegen::gpu {

shape::Dims TilesOf(ir::MatmulOp matmul, int64_t tile_rows, int64_t tile_columns) {
  const llvm::ArrayRef<shape::Expr> dims = ir::DimsOf(matmul);
  return {dims.back().context().Product(dims.drop_back(2)),
          shape::CeilDiv(dims.drop_back().back(), tile_rows),
          shape::CeilDiv(dims.back(), tile_columns)};
}

ir::Index IndexInMatrix(Block& block, mlir::Value value, shape::Expr matrix) {
  const llvm::ArrayRef<shape::Expr> batch = ir::DimsOf(value).drop_back(2);
  ir::Index index = block.indexing.Reshape(matrix, block.indexing.Product(batch), batch);
  llvm::append_range(index, block.indexing.NewIndex(ir::DimsOf(value).take_back(2)));
  return index;
}

void StoreEpilogue(Block& block, const fusion::Section& section, const ir::Index& index) {
  for (mlir::Value value : section.values) {
    const ir::Element element = {
        value, fusion::EpilogueIndex(section.matmul, value, index, block.indexing)};
    block.emitter.Store(element, block.emitter.Compute(element));
  }
}

void AddMatmul(VersionBuilder& version, const fusion::Section& section, int64_t tile_rows) {
  AddBlocks(version, [&](Block& block) {
    block.ShareUnitAmong(block.at.addressing().narrow ? 3 : 2);
    ir::MatmulOp matmul = section.matmul;
    const shape::Dims tiles = TilesOf(matmul, tile_rows, kTileColumns);
    const ir::Index tile = block.ItemIn(tiles);
    const Panel left(block, kTileDepth, tile_rows, ir::DTypeOf(matmul));
    const Panel right(block, kTileDepth, kTileColumns, ir::DTypeOf(matmul));
    TileProduct product(block, matmul, tile[0], block.at.Emit(tile[1] * tile_rows), tile_rows,
                        right);
    const Values sums = product.Multiply(left, block.at.Emit(tile[2] * kTileColumns));
    const SumTile result = {tile_rows, kTileColumns, 1};
    const mlir::Value memory = block.ReserveScratch(result.bytes(), ir::DType::kU8);
    for (auto [row, vector] : llvm::enumerate(sums)) {
      result.Put(block.b, memory, 0, block.b.Add(product.own_row(), static_cast<int64_t>(row)),
                 product.own_column(), vector);
    }
    result.Finish(block, memory, section, tile);
    return block.indexing.Product(tiles);
  });
}

}  // namespace pliant::codegen::gpu
