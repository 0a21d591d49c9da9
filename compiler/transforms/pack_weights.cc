#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "compiler/transforms/passes.h"
#include "ir/data.h"

namespace pliant::transforms {

namespace {

// The bits of an f32, f16 or bf16 element, as an f32.
uint32_t WidenedBits(ir::DataAttr data, int64_t position) {
  if (data.getDtype() != ir::DType::kF32) {
    return std::bit_cast<uint32_t>(static_cast<float>(ir::FloatAt(data, position)));
  }
  uint32_t bits = 0;
  std::memcpy(&bits, data.getBytes().view().begin() + position * sizeof(bits), sizeof(bits));
  return bits;
}

// Whether `table` has the values of the matrix `weight`, or of its transpose.
bool HasValuesOf(ir::ConstantOp table, ir::ConstantOp weight, bool transposed) {
  constexpr int64_t kBand = 16;  // Rows at a time, so that whole cache lines of both are used
  shape::Dims dims = ir::DimsOf(weight);
  if (transposed) std::swap(dims[0], dims[1]);
  if (ir::DimsOf(table) != llvm::ArrayRef(dims)) return false;
  const int64_t rows = *dims[0].constant();
  const int64_t columns = *dims[1].constant();
  const ir::DataAttr x = table.getData();
  const ir::DataAttr y = weight.getData();
  for (int64_t top = 0; top < rows; top += kBand) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = top; i < std::min(top + kBand, rows); ++i) {
        const int64_t position = i * columns + j;
        if (WidenedBits(x, position) != WidenedBits(y, transposed ? j * rows + i : position))
          return false;
      }
    }
  }
  return true;
}

// A table that is also a matmul's weight, as tied embeddings are, is read from the packed copy.
void ShareTable(ir::GatherOp gather, llvm::ArrayRef<ir::ConstantOp> weights) {
  auto table = gather.getInput().getDefiningOp<ir::ConstantOp>();
  const ir::TensorType type = gather.getType();
  const ir::DType dtype = type.getDtype();
  if (!table || table.getPacked() || !ir::IsFloat(dtype) || dtype == ir::DType::kF64) return;
  for (ir::ConstantOp weight : weights) {
    const bool same = HasValuesOf(table, weight, /*transposed=*/false);
    if (!same && !HasValuesOf(table, weight, /*transposed=*/true)) continue;
    gather.getInputMutable().assign(weight);
    if (!same) {
      gather.setSources(llvm::to_vector(llvm::reverse(gather.getSources())));
      gather.getIndicesMutable().assign(
          llvm::to_vector_of<mlir::Value>(llvm::reverse(gather.getIndices())));
    }
    if (dtype != ir::DType::kF32) {
      mlir::OpBuilder builder(gather->getNextNode());
      const mlir::Value wide = gather.getResult();
      gather.getResult().setType(type.withDtype(ir::DType::kF32));
      auto narrow = ir::MapOp::create(builder, gather.getLoc(), type, ir::MapKind::kCast, wide);
      gather.getResult().replaceAllUsesExcept(narrow, narrow);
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

void UnpackWeights(ir::ModelOp model) {
  model.walk([](ir::ConstantOp constant) { constant.setPacked(false); });
  model.walk([](ir::MatmulOp matmul) { matmul.setPacked(false); });
}

}  // namespace pliant::transforms
