#include <algorithm>
#include <cstring>
#include <vector>

#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/weights/packing.h"
#include "compiler/transforms/weights/signedness.h"
#include "ir/widening.h"
#include "llvm/ADT/SetVector.h"

namespace pliant::transforms {
namespace {

// The constant, or the nibbles of one, that `gather` reads; or null.
Value TableOf(ir::GatherOp gather) {
  Value value = ir::BehindViews(gather.getInput());
  while (value.getDefiningOp<ir::MapOp>() && ir::IsWidening(value.getDefiningOp())) {
    value = ir::BehindViews(value.getDefiningOp()->getOperand(0));
  }
  auto nibbles = value.getDefiningOp<ir::NibblesOp>();
  auto constant = (nibbles ? nibbles.getInput() : value).getDefiningOp<ir::ConstantOp>();
  return constant && !constant.getPacked() ? value : Value();
}

bool OnlyGathersRead(Value table) {
  llvm::SmallVector<Value> pending = {table};
  while (!pending.empty()) {
    for (mlir::OpOperand& use : pending.pop_back_val().getUses()) {
      Operation* user = use.getOwner();
      if (use.getOperandNumber() != 0) return false;
      if (mlir::isa<ir::GatherOp>(user)) continue;
      if (!ir::IsView(user) && !(mlir::isa<ir::MapOp>(user) && ir::IsWidening(user))) return false;
      pending.push_back(user->getResult(0));
    }
  }
  return true;
}

float HalfRangeIfSigned(DType dtype) {
  return ir::IsSignedInteger(dtype) ? 1 << (ir::BitWidth(dtype) - 1) : 0;
}

// Whether `table`, in its own order, is `matrix` row by row, or column by column if `transposed`.
// A table of rank 2 must also have those dims, so that a gather can read whole lines. Integers
// may be of the other signedness, and then differ by half their range.
bool HasElementsOf(Value table, const StoredMatrix& matrix, bool transposed) {
  constexpr int64_t kBand = 32;
  auto nibbles = table.getDefiningOp<ir::NibblesOp>();
  auto constant = (nibbles ? nibbles.getInput() : table).getDefiningOp<ir::ConstantOp>();
  const int64_t rows = matrix.rows();
  const int64_t columns = matrix.columns();
  const std::vector<int64_t> dims = *ir::TypeOf(table).staticDims();
  if (dims.size() == 2 && dims[transposed ? 1 : 0] != rows) return false;
  StoredMatrix own = {constant.getData(), ir::DTypeOf(table)};
  for (int64_t i = 0; i < rows; ++i) own.row_offsets.push_back(transposed ? i : i * columns);
  for (int64_t j = 0; j < columns; ++j) own.column_offsets.push_back(transposed ? j * rows : j);
  const float shift = HalfRangeIfSigned(own.dtype) - HalfRangeIfSigned(matrix.dtype);
  std::vector<float> x(std::min(kBand, rows) * columns);
  std::vector<float> y(x.size());
  for (int64_t top = 0; top < rows; top += kBand) {
    const int64_t count = std::min(kBand, rows - top);
    own.ReadRows(top, count, x.data());
    matrix.ReadRows(top, count, y.data());
    for (size_t i = 0; shift != 0 && i < x.size(); ++i) x[i] += shift;
    if (std::memcmp(x.data(), y.data(), count * columns * sizeof(float)) != 0) return false;
  }
  return true;
}

// For a gather whose input has the dims of `packed`, or of its transpose.
void ReadDirectly(ir::GatherOp gather, Value packed, bool transposed) {
  const ir::TensorType type = gather.getType();
  gather.getInputMutable().assign(packed);
  if (transposed) {
    gather.setSources(llvm::to_vector(llvm::reverse(gather.getSources())));
    gather.getIndicesMutable().assign(
        llvm::to_vector_of<Value>(llvm::reverse(gather.getIndices())));
  }
  if (type.getDtype() == ir::DTypeOf(packed)) return;
  mlir::OpBuilder builder(gather->getNextNode());
  Value wide = gather.getResult();
  wide.setType(type.withDtype(ir::DTypeOf(packed)));
  auto narrow = ir::MapOp::create(builder, gather.getLoc(), type, MapKind::kCast, wide);
  wide.replaceAllUsesExcept(narrow, narrow);
}

void Share(Value table, Value packed, bool transposed) {
  const DType dtype = ir::DTypeOf(table);
  const bool is_flipped = ir::IsInteger(dtype) && dtype != ir::DTypeOf(packed);
  mlir::OpBuilder builder(table.getDefiningOp());
  Value view = packed;
  if (transposed) {
    view = ir::TransposeOp::create(builder, table.getLoc(), packed, llvm::ArrayRef<int64_t>{1, 0});
  }
  if (!is_flipped && ir::DimsOf(view) == ir::DimsOf(table)) {
    for (Operation* user : llvm::to_vector(table.getUsers())) {
      if (auto gather = mlir::dyn_cast<ir::GatherOp>(user))
        ReadDirectly(gather, packed, transposed);
    }
  }
  view = ir::ReshapeTo(builder, table.getLoc(), view, ir::DimsOf(table));
  if (is_flipped) DequantizeFlipped(table, view);
  if (dtype == ir::DTypeOf(packed)) table.replaceAllUsesWith(view);
}

}  // namespace

void ShareTables(ir::ModelOp model, llvm::ArrayRef<PackedWeights> weights) {
  llvm::SetVector<Value> tables;
  model.walk([&](ir::GatherOp gather) {
    if (const Value table = TableOf(gather)) tables.insert(table);
  });
  for (Value table : tables) {
    if (!OnlyGathersRead(table)) continue;
    const DType dtype = ir::DTypeOf(table);
    for (const auto& [packed, elements] : weights) {
      const bool holds =
          ir::IsFloat(dtype)
              ? dtype == elements->dtype || (ir::IsHalf(dtype) && elements->dtype == DType::kF32)
              : ir::IsInteger(dtype) && ir::IsInteger(elements->dtype) &&
                    ir::BitWidth(dtype) == ir::BitWidth(elements->dtype);
      if (!holds || !ir::TypeOf(table).staticDims() ||
          ir::TypeOf(table).elementCount() != ir::TypeOf(packed).elementCount())
        continue;
      const bool same = HasElementsOf(table, *elements, /*transposed=*/false);
      if (!same && !HasElementsOf(table, *elements, /*transposed=*/true)) continue;
      Share(table, packed, !same);
      break;
    }
  }
}

void ShareScales(ir::ModelOp model, llvm::ArrayRef<PackedScales> all) {
  llvm::DenseMap<mlir::Attribute, const PackedScales*> by_data;
  for (const PackedScales& scales : all) by_data[scales.source] = &scales;
  model.walk([&](ir::ConstantOp table) {
    const PackedScales* scales = by_data.lookup(table.getData());
    if (scales == nullptr || table->use_empty() ||
        llvm::any_of(table->getUsers(), llvm::IsaPred<ir::MatmulOp>))
      return;
    mlir::OpBuilder builder(table);
    const mlir::Location at = table.getLoc();
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(scales->panels);
    Value view =
        ir::TransposeOp::create(builder, at, scales->panels, llvm::ArrayRef<int64_t>{0, 2, 1});
    view = ir::ReshapeTo(builder, at, view, {dims[0] * dims[2], dims[1]});
    const Expr columns = shape::FloorDiv(table.getType().elementCount(), dims[1]);
    view = SliceAxis(builder, at, view, 0, columns.context().Constant(0), columns);
    view = ir::ReshapeTo(builder, at, view, ir::DimsOf(table));
    if (view.getType() != table.getType())
      view = ir::MapOp::create(builder, at, table.getType(), MapKind::kCast, view, false);
    table.replaceAllUsesWith(view);
  });
}

}  // namespace pliant::transforms
