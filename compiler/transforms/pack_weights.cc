#include "compiler/transforms/passes.h"
#include "ir/data.h"

namespace pliant::transforms {

void PackWeights(ir::ModelOp model) {
  // At the start of the model a packed constant is in reach of every matmul that shares it.
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, mlir::Value> packed;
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
    }
    matmul.getRhsMutable().assign(shared);
    matmul.setPacked(true);
    if (weight->use_empty()) weight.erase();
  });
}

}  // namespace pliant::transforms
