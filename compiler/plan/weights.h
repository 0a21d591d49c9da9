// Collects a model's constants and lays them out as the weights of the compiled model.
#ifndef PLIANT_COMPILER_PLAN_WEIGHTS_H_
#define PLIANT_COMPILER_PLAN_WEIGHTS_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "ir/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "proto/model.pb.h"

namespace pliant::plan {

class WeightTable {
 public:
  explicit WeightTable(proto::Program& program) : program_(program) {}

  // Each returns a position in Program.weights. Plain constants with equal elements share one,
  // whatever their dims. An input's default keeps its dims, which the runtime reads.
  uint32_t Add(ir::ConstantOp constant);
  uint32_t AddDefault(ir::DataAttr data, ir::TensorType type);

  // Sets the offsets and returns the bytes. Packed weights come first, back to back in the order
  // in which they were added, because a kernel prefetches past the end of one into the next.
  std::string LayOut();

 private:
  uint32_t Add(ir::DataAttr data, ir::TensorType type, bool packed, bool keeps_dims);

  proto::Program& program_;
  llvm::DenseMap<std::tuple<mlir::Attribute, mlir::Type, int>, uint32_t> positions_;
  std::vector<ir::DataAttr> data_;
};

}  // namespace pliant::plan

#endif  // PLIANT_COMPILER_PLAN_WEIGHTS_H_
