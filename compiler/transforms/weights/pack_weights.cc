#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/reference/interpreter.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/weights/packing.h"
#include "ir/data.h"
#include "ir/panels.h"
#include "ir/widening.h"

namespace pliant::transforms {
namespace {

using ir::kPanelWidth;

// The rows that share a scale are a multiple of this many, as ir/ops.td has it.
constexpr int64_t kBlockMultiple = 16;

// The weights keep their width, and become panels or a plain matrix.
enum class Layout { kPanels, kPlain };

// What a matmul takes in place of its right operand.
struct Packed {
  Value weights;
  llvm::SmallVector<Value, 2> parameters;
  int64_t block = 0;
  int64_t zero_point = 0;
  bool small_lhs = false;
};

// The first row of each block of `parameter`.
StoredMatrix PerBlock(StoredMatrix parameter, int64_t block) {
  std::vector<int64_t> firsts;
  for (int64_t row = 0; row < parameter.rows(); row += block) {
    firsts.push_back(parameter.row_offsets[row]);
  }
  parameter.row_offsets = std::move(firsts);
  return parameter;
}

// Whether `matrix` is all of its data, column by column.
bool LiesByColumns(const StoredMatrix& matrix) {
  return ir::ElementCount(matrix.data) == matrix.rows() * matrix.columns() &&
         matrix.HasStrides(1, matrix.rows());
}

std::vector<float> ElementsOf(const StoredMatrix& matrix) {
  std::vector<float> elements(matrix.rows() * matrix.columns());
  matrix.ReadRows(0, matrix.rows(), elements.data());
  return elements;
}

// The scales of a model that was trained in bf16 often fit it, and are then half as much to read.
ir::DataAttr NarrowedIfExact(ir::DataAttr data) {
  if (data.getDtype() != DType::kF32) return data;
  const llvm::StringRef wide = data.getBytes().view();
  std::string narrow;
  for (size_t i = 0; i < wide.size(); i += 4) {
    if (wide[i] != 0 || wide[i + 1] != 0) return data;
    narrow += wide.substr(i + 2, 2);
  }
  return ir::DataAttr::get(data.getContext(), DType::kBF16, ir::Bytes(std::move(narrow)));
}

class Packer {
 public:
  Packer(ir::ModelOp model, Layout layout) : model_(model), layout_(layout), reader_(model) {}

  void Visit(ir::MatmulOp matmul) {
    if (matmul.getPacked() || matmul.getType().rank() != 2) return;
    const auto [entry, is_new] = packed_.try_emplace(matmul.getRhs());
    if (is_new) entry->second = Pack(matmul.getRhs(), matmul.getSmallLhs());
    if (!entry->second) return;
    const Packed& packed = *entry->second;
    matmul.getRhsMutable().assign(packed.weights);
    matmul.setPacked(layout_ == Layout::kPanels);
    matmul.setSmallLhs(packed.small_lhs);
    if (packed.parameters.empty()) return;
    matmul.getParametersMutable().assign(packed.parameters);
    matmul.setBlock(packed.block);
    if (packed.zero_point != 0) matmul.setZeroPoint(packed.zero_point);
  }

  llvm::ArrayRef<PackedWeights> weights() const { return weights_; }
  llvm::ArrayRef<PackedScales> scales() const { return scales_; }

 private:
  std::optional<Packed> Pack(Value rhs, bool small_lhs) {
    const WeightMatrix* matrix = reader_.Read(rhs);
    if (matrix == nullptr || matrix->rows() * matrix->columns() == 1) return std::nullopt;
    const StoredMatrix& values = matrix->values;
    if (!ir::FillsPanels(values.dtype, values.rows(), values.columns())) return std::nullopt;
    if (ir::IsFloat(values.dtype)) return Packed{Weights(rhs, values, values.dtype)};
    if (ir::IsFloat(ir::DTypeOf(rhs))) {
      const bool packs = layout_ == Layout::kPanels && ir::ByteSize(values.dtype) == 1;
      return packs ? PackQuantized(rhs, *matrix) : std::nullopt;
    }
    if (ir::DTypeOf(rhs) != DType::kI8 || values.dtype != DType::kI8) return std::nullopt;
    Packed packed = {Weights(rhs, values, DType::kI8)};
    if (std::optional<Runs> runs =
            layout_ == Layout::kPanels ? FindRuns(values, small_lhs) : std::nullopt) {
      packed.parameters = {
          Parameter(rhs, DType::kU8, std::move(runs->lengths), {runs->panels, runs->groups})};
      packed.block = runs->usual_rows;
      packed.small_lhs = runs->needs_small_lhs;
    }
    return packed;
  }

  std::optional<Packed> PackQuantized(Value rhs, const WeightMatrix& matrix) {
    const int64_t alike = matrix.Block();
    if (alike % kBlockMultiple != 0) return std::nullopt;
    const int64_t block = alike > 0 ? alike : llvm::alignTo(matrix.rows(), kBlockMultiple);
    const int64_t range = 1 << ir::BitWidth(matrix.values.dtype);
    const int64_t shift = ir::IsSignedInteger(matrix.values.dtype) ? range / 2 : 0;

    // Integers that are only cast have the zero point 0 and the scale 1.
    const StoredMatrix ones = {ir::FloatData(model_.getContext(), DType::kF32, 1.0), DType::kF32,
                               std::vector<int64_t>(matrix.rows()),
                               std::vector<int64_t>(matrix.columns())};
    const StoredMatrix scales = PerBlock(matrix.scales.value_or(ones), block);
    const auto is_finite = [](float scale) { return std::isfinite(scale); };
    if (!ir::IsFloat(scales.dtype) || !llvm::all_of(ElementsOf(scales), is_finite)) {
      return std::nullopt;
    }
    std::string zero_points;
    for (float given : matrix.zero_points ? ElementsOf(PerBlock(*matrix.zero_points, block))
                                          : std::vector<float>(1)) {
      const int64_t moved = static_cast<int64_t>(given) + shift;
      if (moved < 0 || moved >= range) return std::nullopt;
      zero_points.push_back(static_cast<char>(moved));
    }

    const DType dtype = ir::IsNibble(matrix.values.dtype) ? DType::kU4 : DType::kU8;
    Packed packed = {.weights = Weights(rhs, matrix.values, dtype), .block = block};
    ir::DataAttr scale_data = scales.RowMajor(scales.dtype);
    if (scales.rows() > 1) scale_data = NarrowedIfExact(scale_data);
    packed.parameters.push_back(
        InPanels(rhs, scale_data.getBytes().view(), scale_data.getDtype(), scales.rows()));
    if (scales.rows() > 1 && LiesByColumns(scales))
      scales_.push_back({packed.parameters[0], scales.data});
    if (llvm::all_equal(zero_points)) {
      packed.zero_point = static_cast<uint8_t>(zero_points.front());
    } else {
      packed.parameters.push_back(InPanels(rhs, zero_points, DType::kU8, scales.rows()));
    }
    return packed;
  }

  // The constant with the elements of `values`, or a view of it.
  Value Weights(Value rhs, const StoredMatrix& values, DType dtype) {
    const bool by_columns = layout_ == Layout::kPlain && ir::ByteSize(dtype) < 4;
    const StoredMatrix columns = {values.data, values.dtype, values.column_offsets,
                                  values.row_offsets};
    const ir::DataAttr data = dtype == DType::kU4 ? values.NibbleColumns()
                                                  : (by_columns ? columns : values).RowMajor(dtype);
    const ir::TensorType type = ir::TypeOf(rhs).withDtype(dtype);
    Value& shared = constants_[{data, type}];
    if (shared) return shared;
    mlir::OpBuilder builder = AtStart();
    shared = ir::ConstantOp::create(builder, rhs.getLoc(),
                                    by_columns ? type.withDims({type.dim(1), type.dim(0)}) : type,
                                    data, /*packed=*/layout_ == Layout::kPanels);
    if (by_columns)
      shared =
          ir::TransposeOp::create(builder, rhs.getLoc(), shared, llvm::ArrayRef<int64_t>{1, 0});
    weights_.push_back({shared, &values});
    return shared;
  }

  // Takes [blocks, N] elements to [panels, blocks, 16].
  Value InPanels(Value rhs, llvm::StringRef elements, DType dtype, int64_t blocks) {
    const int64_t line = std::ssize(elements) / blocks;
    const int64_t run = kPanelWidth * ir::ByteSize(dtype);
    const int64_t panels = llvm::divideCeil(line, run);
    std::string bytes(panels * blocks * run, '\0');
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t block = 0; block < blocks; ++block) {
        std::copy_n(elements.begin() + block * line + panel * run,
                    std::min(run, line - panel * run),
                    bytes.begin() + (panel * blocks + block) * run);
      }
    }
    return Parameter(rhs, dtype, std::move(bytes), {panels, blocks, kPanelWidth});
  }

  Value Parameter(Value rhs, DType dtype, std::string bytes, llvm::ArrayRef<int64_t> dims) {
    const auto data = ir::DataAttr::get(model_.getContext(), dtype, ir::Bytes(std::move(bytes)));
    mlir::OpBuilder builder = AtStart();
    return ir::ConstantOp::create(builder, rhs.getLoc(), data, dims);
  }

  // At the start of the model a constant is in reach of every matmul that shares it.
  mlir::OpBuilder AtStart() { return mlir::OpBuilder::atBlockBegin(model_.getBody()); }

  ir::ModelOp model_;
  const Layout layout_;
  WeightReader reader_;
  llvm::DenseMap<Value, std::optional<Packed>> packed_;
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, Value> constants_;
  std::vector<PackedWeights> weights_;
  std::vector<PackedScales> scales_;
};

// Narrow weights that are not packed, such as a depthwise convolution's, are put in the order in
// which they are read, so that a kernel loads whole vectors of them.
Value ReorderNarrowWeights(Operation* view, mlir::PatternRewriter& rewriter) {
  if (!ir::IsView(view) || !ir::IsOneToOne(view)) return {};
  auto map = view->getOperand(0).getDefiningOp<ir::MapOp>();
  if (!map || !map->hasOneUse() || !ir::IsWidenedConstant(map)) return {};
  auto constant = map.getInputs().front().getDefiningOp<ir::ConstantOp>();
  if (!constant || constant.getPacked() ||
      llvm::any_of(constant->getUsers(), llvm::IsaPred<ir::MatmulOp>))
    return {};
  const absl::StatusOr<reference::Array> moved = reference::Evaluate(
      view, reference::Array(constant.getData(), *constant.getType().staticDims()));
  const ir::TensorType type = ir::TypeOf(view->getResult(0));
  if (!moved.ok() || !type.staticDims()) return {};
  llvm::SmallVector<Value> inputs = {ir::ConstantOp::create(
      rewriter, constant.getLoc(), moved->ToData(view->getContext()), moved->dims())};
  for (Value parameter : map.getInputs().drop_front()) {
    inputs.push_back(CloneOn(rewriter, view, parameter));
  }
  return ir::MapOp::create(rewriter, map.getLoc(), type, map.getKind(), inputs);
}

void Pack(ir::ModelOp model, Layout layout) {
  Packer packer(model, layout);
  model.walk([&](ir::MatmulOp matmul) { packer.Visit(matmul); });
  RemoveDeadCode(model);
  ShareTables(model, packer.weights());
  ShareScales(model, packer.scales());
  RemoveDeadCode(model);
  ApplyRule(model, ReorderNarrowWeights);
}

}  // namespace

void PackWeights(ir::ModelOp model) { Pack(model, Layout::kPanels); }

void OrientWeights(ir::ModelOp model) { Pack(model, Layout::kPlain); }

}  // namespace pliant::transforms
