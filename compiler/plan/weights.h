// Collects a model's constants and lays them out as the weights of the compiled model.
#ifndef PLIANT_COMPILER_PLAN_WEIGHTS_H_
#define PLIANT_COMPILER_PLAN_WEIGHTS_H_

#include <cstdint>
#include <tuple>
#include <vector>

#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "proto/file.h"

namespace pliant::plan {

// A compiled model whose weights are not yet laid out. It may outlive the IR and its context.
struct PlannedModel {
  proto::Program program;
  std::vector<ir::Bytes> elements;  // As pl.constant has them, for each of Program.weights
};

// Lets go of each weight's elements as soon as it has copied them. If the context is gone by then,
// the constants that folding made give back memory as fast as the result takes it.
proto::Artifact Assemble(PlannedModel model);

class WeightTable {
 public:
  explicit WeightTable(proto::Program& program) : program_(program) {}

  // Each returns a position in Program.weights. Plain constants with equal elements share one,
  // whatever their dims. An input's default keeps its dims, which the runtime reads.
  uint32_t Add(ir::ConstantOp constant);
  uint32_t AddDefault(ir::DataAttr data, ir::TensorType type);

  // Sets the offsets and returns PlannedModel::elements. Packed weights come first, back to back in
  // the order in which they were added, because a kernel prefetches past the end of one into the
  // next.
  std::vector<ir::Bytes> LayOut();

 private:
  uint32_t Add(ir::DataAttr data, ir::TensorType type, bool packed, bool keeps_dims);

  proto::Program& program_;
  llvm::DenseMap<std::tuple<mlir::Attribute, mlir::Type, int>, uint32_t> positions_;
  std::vector<ir::Bytes> data_;
};

}  // namespace pliant::plan

#endif  // PLIANT_COMPILER_PLAN_WEIGHTS_H_
