#include <algorithm>
#include <cstring>
#include <vector>

#include "compiler/transforms/passes.h"
#include "ir/data.h"

namespace pliant::transforms {

namespace {

// Whether `a` is the transpose of the f32 matrix `b`.
bool IsTransposeOf(ir::ConstantOp a, ir::ConstantOp b) {
  constexpr int64_t kBand = 16;  // Rows of `a` at a time, so that whole cache lines of `b` are used
  const llvm::ArrayRef<shape::Expr> dims = ir::DimsOf(b);
  if (a.getType() != b.getType().withDims({dims[1], dims[0]})) return false;
  const int64_t rows = *dims[1].constant();
  const int64_t columns = *dims[0].constant();
  const char* x = a.getData().getBytes().view().begin();
  const char* y = b.getData().getBytes().view().begin();
  for (int64_t top = 0; top < rows; top += kBand) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = top; i < std::min(top + kBand, rows); ++i) {
        if (std::memcmp(x + (i * columns + j) * sizeof(float), y + (j * rows + i) * sizeof(float),
                        sizeof(float)) != 0) {
          return false;
        }
      }
    }
  }
  return true;
}

// A table that is also a matmul's weight, as tied embeddings are, is read from the packed copy.
void ShareTable(ir::GatherOp gather, llvm::ArrayRef<ir::ConstantOp> weights) {
  auto table = gather.getInput().getDefiningOp<ir::ConstantOp>();
  if (!table || table.getPacked()) return;
  for (ir::ConstantOp weight : weights) {
    const bool same = table.getType() == weight.getType() && table.getData() == weight.getData();
    if (!same && !IsTransposeOf(table, weight)) continue;
    gather.getInputMutable().assign(weight);
    if (!same) {
      gather.setSources(llvm::to_vector(llvm::reverse(gather.getSources())));
      gather.getIndicesMutable().assign(
          llvm::to_vector_of<mlir::Value>(llvm::reverse(gather.getIndices())));
    }
    if (table->use_empty()) table.erase();
    return;
  }
}

}  // namespace

void PackWeights(ir::ModelOp model) {
  // At the start of the model a packed constant is in reach of every matmul that shares it.
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, mlir::Value> packed;
  std::vector<ir::ConstantOp> weights;
  model.walk([&](ir::MatmulOp matmul) {
    auto weight = matmul.getRhs().getDefiningOp<ir::ConstantOp>();
    if (!weight || matmul.getPacked() || weight.getType().rank() != 2 ||
        ir::ElementCount(weight.getData()) <= 1) {
      return;
    }
    mlir::Value& shared = packed[{weight.getData(), weight.getType()}];
    if (!shared) {
      auto builder = mlir::OpBuilder::atBlockBegin(model.getBody());
      shared = ir::ConstantOp::create(builder, weight.getLoc(), weight.getType(), weight.getData(),
                                      /*packed=*/true);
      weights.push_back(shared.getDefiningOp<ir::ConstantOp>());
    }
    matmul.getRhsMutable().assign(shared);
    matmul.setPacked(true);
    if (weight->use_empty()) weight.erase();
  });
  model.walk([&](ir::GatherOp gather) { ShareTable(gather, weights); });
}

}  // namespace pliant::transforms
