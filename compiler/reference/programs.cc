#include "compiler/reference/programs.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/reference/interpreter.h"
#include "compiler/reference/primitives.h"
#include "shape_analysis/status.h"

namespace pliant::reference {
namespace {

namespace pk = ir::pk;
using Arrays = std::vector<Array>;

Array Integer(int64_t value) {
  Array scalar(ir::DType::kI64, {});
  scalar.SetInteger(0, value);
  return scalar;
}

Array CopyOf(const Array& array) { return {array.dtype(), array.dims(), array.bytes().str()}; }

void CopyElement(const Array& from, int64_t source, Array& to, int64_t target) {
  const int64_t bytes = from.element_bytes();
  std::memcpy(to.mutable_data() + target * bytes, from.bytes().data() + source * bytes, bytes);
}

absl::StatusOr<Array> Dot(pk::DotOp dot, const Arrays& operands) {
  PLIANT_ASSIGN_OR_RETURN(Array product, Matmul(operands[0], operands[1], ir::DTypeOf(dot)));
  if (!dot.getSums()) return product;
  return EvaluateMap(ir::MapKind::kAdd, product.dtype(), {operands[2], product});
}

// One program. It writes to the arrays among the kernel's arguments, whose copies share elements.
class Program {
 public:
  Program(const Ints& grid, const Ints& position) : grid_(grid), position_(position) {}

  // Returns what the block yields.
  absl::StatusOr<Arrays> Run(mlir::Block& block, const Arrays& arguments) {
    Define(block.getArguments(), arguments);
    for (mlir::Operation& op : block.without_terminator()) {
      PLIANT_ASSIGN_OR_RETURN(const Arrays results, RunOp(&op, OperandsOf(&op)));
      Define(op.getResults(), results);
    }
    return OperandsOf(block.getTerminator());
  }

 private:
  absl::StatusOr<Arrays> RunOp(mlir::Operation* op, Arrays operands) {
    if (auto id = mlir::dyn_cast<pk::ProgramIdOp>(op))
      return Arrays{Integer(position_[id.getAxis()])};
    if (auto count = mlir::dyn_cast<pk::ProgramsOp>(op))
      return Arrays{Integer(grid_[count.getAxis()])};
    if (mlir::isa<pk::LoadOp, pk::StoreOp>(op)) return RunAccess(pk::Access(op), operands);
    if (mlir::isa<pk::IfOp>(op))
      return Run(op->getRegion(operands[0].IntegerAt(0) != 0 ? 0 : 1).front(), {});
    if (auto loop = mlir::dyn_cast<pk::WhileOp>(op)) {
      while (operands[0].IntegerAt(0) != 0) {
        PLIANT_ASSIGN_OR_RETURN(operands, Run(*loop.getBody(), operands));
      }
      return operands;
    }
    auto dot = mlir::dyn_cast<pk::DotOp>(op);
    PLIANT_ASSIGN_OR_RETURN(Array result, dot ? Dot(dot, operands) : Evaluate(op, operands));
    return Arrays{std::move(result)};
  }

  static absl::StatusOr<Arrays> RunAccess(const pk::Access& access, Arrays& operands) {
    Array& memory = operands[0];
    const Array& offsets = operands[1];
    std::vector<int64_t> active;
    for (int64_t lane = 0; lane < offsets.size(); ++lane) {
      if (operands[2].IntegerAt(lane) == 0) continue;
      active.push_back(lane);
      const int64_t offset = offsets.IntegerAt(lane);
      if (offset >= 0 && offset < memory.size()) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          access.Place(), " ",
          absl::StrReplaceAll(access.FaultMessage(), {{"{0}", absl::StrCat(offset)},
                                                      {"{1}", absl::StrCat(memory.size())}})));
    }
    if (mlir::isa<pk::StoreOp>(access.op)) {
      for (const int64_t lane : active)
        CopyElement(operands[3], lane, memory, offsets.IntegerAt(lane));
      return Arrays();
    }
    Array result = CopyOf(operands[3]);
    for (const int64_t lane : active) CopyElement(memory, offsets.IntegerAt(lane), result, lane);
    return Arrays{std::move(result)};
  }

  void Define(mlir::ValueRange values, const Arrays& arrays) {
    for (auto [value, array] : llvm::zip_equal(values, arrays)) values_[value] = array;
  }

  Arrays OperandsOf(mlir::Operation* op) const {
    Arrays operands;
    for (mlir::Value operand : op->getOperands()) operands.push_back(values_.at(operand));
    return operands;
  }

  const Ints& grid_;
  const Ints& position_;
  llvm::DenseMap<mlir::Value, Array> values_;
};

}  // namespace

absl::StatusOr<Arrays> RunPrograms(pk::LaunchOp launch, llvm::ArrayRef<Array> inputs,
                                   const LaunchSizes& sizes) {
  Arrays results;
  for (const Array& start : inputs.take_back(launch.getUpdates())) results.push_back(CopyOf(start));
  for (size_t i = results.size(); i < launch.getNumResults(); ++i)
    results.emplace_back(ir::DTypeOf(launch.getResult(i)), sizes.result_dims[i]);
  Arrays arguments = inputs.drop_back(launch.getUpdates());
  llvm::append_range(arguments, results);
  for (const int64_t scalar : sizes.scalars) arguments.push_back(Integer(scalar));

  mlir::Block& body = *pk::KernelOf(launch).getBody();
  const Ints& grid = sizes.grid;
  if (llvm::is_contained(grid, 0)) return results;
  for (int64_t z = 0; z < grid[2]; ++z) {
    for (int64_t y = 0; y < grid[1]; ++y) {
      for (int64_t x = 0; x < grid[0]; ++x)
        PLIANT_RETURN_IF_ERROR(Program(grid, {x, y, z}).Run(body, arguments).status());
    }
  }
  return results;
}

}  // namespace pliant::reference
