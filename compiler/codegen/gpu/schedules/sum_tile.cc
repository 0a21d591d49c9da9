#include "compiler/codegen/gpu/schedules/sum_tile.h"

#include <algorithm>
#include <numeric>

#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/gpu/schedules.h"

namespace pliant::codegen::gpu {
namespace {

using shape::Expr;

// So many sums after each row put the four rows that half a warp writes in different banks.
constexpr int64_t kPadding = 8;
constexpr int64_t kSumBytes = 4;

}  // namespace

int64_t SumTile::stride() const { return (columns + kPadding) * kSumBytes; }

Value SumTile::At(Builder& b, Value memory, Number part, Value row, Value column) const {
  const Value line = b.Add(b.Mul(part, rows), row);
  return b.Offset(memory, b.Mul(b.Add(b.Mul(line, columns + kPadding), column), kSumBytes));
}

void SumTile::Put(Builder& b, Value memory, Number part, Value row, Value column,
                  Value sums) const {
  const int64_t lanes = mlir::cast<mlir::VectorType>(sums.getType()).getNumElements();
  b.Store(sums, At(b, memory, part, row, column), {}, lanes * kSumBytes);
}

void SumTile::Finish(Block& block, Value memory, const fusion::Section& section,
                     const ir::Index& tile) const {
  Builder& b = block.b;
  ir::MatmulOp matmul = section.matmul;
  const ir::Index index = IndexInMatrix(block, matmul, tile[0]);
  const llvm::ArrayRef<Expr> variables = llvm::ArrayRef(index).take_back(2);
  const llvm::ArrayRef<Expr> extents = ir::DimsOf(matmul).take_back(2);
  const int64_t lanes = std::gcd(block.at.facts().DivisorOf(extents[1]),
                                 int64_t{LanesFor(section.values, block.target)});
  const mlir::Type type = MemoryType(b, ir::DTypeOf(matmul));
  block.Barrier();
  block.ShareOut(rows * columns / lanes, [&](Value number) {
    const Value row = b.Apply(Binary::kDivU, number, columns / lanes);
    const Value column = b.Mul(b.Apply(Binary::kRemU, number, columns / lanes), lanes);
    const Value i = b.Add(block.at.Emit(tile[1] * rows), row);
    const Value j = b.Add(block.at.Emit(tile[2] * columns), column);
    const Value exists =
        b.And(b.Less(i, block.at.Emit(extents[0])), b.Less(j, block.at.Emit(extents[1])));
    block.If(exists, [&] {
      block.at.Bind(variables[0], i);
      block.BindRun(variables[1], j, lanes);
      Value sum;
      for (int64_t part = 0; part < parts; ++part) {
        const Value x =
            b.Load(lanes == 1 ? type : b.VectorOf(type), At(b, memory, part, row, column), {},
                   std::min(lanes * kSumBytes, block.target.memory.alignment));
        sum = part == 0 ? x : b.Add(sum, x);
      }
      block.at.Remember(matmul, {}, sum);
      StoreEpilogue(block, section, index);
    });
  });
}

}  // namespace pliant::codegen::gpu
