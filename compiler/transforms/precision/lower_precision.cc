#include "compiler/transforms/precision/lower_precision.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"
#include "compiler/transforms/weights/weight_matrix.h"
#include "ir/data.h"
#include "ir/panels.h"
#include "ir/widening.h"

namespace pliant::transforms {
namespace {

using ir::Precision;

constexpr int64_t kRowsInBlock = 128;
constexpr int64_t kZeroPoint = 128;
constexpr float kGreatestStep = 127;
// A convolution with a shorter K, as the first of a network has, gains little and loses most.
constexpr int64_t kShallowestQuantizedWindow = 64;

// To the nearest, and a tie to the even neighbour. Unlike ir::FloatData, this is vectorised.
uint16_t ToBF16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// To the nearest, for magnitudes under 2^22. Unlike a call of the library, this is vectorised.
float RoundToWhole(float value) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (value + kNoFraction) - kNoFraction;
}

ir::DataAttr RoundedToBF16(const WeightMatrix& matrix, mlir::MLIRContext* context) {
  const int64_t width = matrix.columns();
  std::string bytes(matrix.rows() * width * sizeof(uint16_t), '\0');
  std::vector<uint16_t> line(width);
  matrix.ForEachRow([&](int64_t row, const float* elements) {
    std::transform(elements, elements + width, line.begin(), ToBF16);
    std::memcpy(bytes.data() + row * width * sizeof(uint16_t), line.data(),
                width * sizeof(uint16_t));
  });
  return ir::DataAttr::get(context, DType::kBF16, ir::Bytes(std::move(bytes)));
}

// Each `block` rows of a column share a step.
struct Steps {
  int64_t block = 0;
  std::vector<double> sizes;  // [blocks, N]
};

// Absent if a weight is not finite.
std::optional<Steps> StepsOfBlocks(const WeightMatrix& matrix) {
  const int64_t width = matrix.columns();
  // The bits of magnitudes are in the order of the magnitudes, with NaN last.
  std::vector<int32_t> greatest(llvm::divideCeil(matrix.rows(), kRowsInBlock) * width);
  matrix.ForEachRow([&](int64_t row, const float* elements) {
    int32_t* line = greatest.data() + row / kRowsInBlock * width;
    for (int64_t j = 0; j < width; ++j) {
      line[j] = std::max(line[j], std::bit_cast<int32_t>(elements[j]) & INT32_MAX);
    }
  });
  Steps steps = {kRowsInBlock};
  for (int32_t bits : greatest) {
    if (!std::isfinite(std::bit_cast<float>(bits))) return std::nullopt;
    steps.sizes.push_back(std::bit_cast<float>(bits) / kGreatestStep);
  }
  return steps;
}

// One step for each whole column is a little faster. It is taken unless outliers would then raise
// the squared error, which goes with the squares of the steps, by more than half.
Steps Coarsened(Steps fine, const WeightMatrix& matrix) {
  Steps whole = {matrix.rows(), std::vector<double>(matrix.columns())};
  for (auto [i, size] : llvm::enumerate(fine.sizes)) {
    double& greatest = whole.sizes[i % whole.sizes.size()];
    greatest = std::max(greatest, size);
  }
  const auto error = [](const Steps& steps) {
    return std::inner_product(steps.sizes.begin(), steps.sizes.end(), steps.sizes.begin(), 0.0) /
           steps.sizes.size();
  };
  return error(whole) <= 1.5 * error(fine) ? whole : fine;
}

ir::DataAttr Quantized(const WeightMatrix& matrix, const Steps& steps, mlir::MLIRContext* context) {
  const int64_t width = matrix.columns();
  std::string bytes(matrix.rows() * width, '\0');
  std::vector<float> divisors(width);
  matrix.ForEachRow([&](int64_t row, const float* elements) {
    for (int64_t j = 0; row % steps.block == 0 && j < width; ++j) {
      const double size = steps.sizes[row / steps.block * width + j];
      divisors[j] = size == 0 ? INFINITY : size;
    }
    char* line = bytes.data() + row * width;
    const float* by = divisors.data();
    for (int64_t j = 0, end = width; j < end; ++j) {
      const float count = std::clamp(elements[j] / by[j], -kGreatestStep, kGreatestStep);
      line[j] = static_cast<char>(static_cast<int32_t>(RoundToWhole(count)) + kZeroPoint);
    }
  });
  return ir::DataAttr::get(context, DType::kU8, ir::Bytes(std::move(bytes)));
}

class MatmulLowerer {
 public:
  MatmulLowerer(ir::ModelOp model, const Lowering& lowering)
      : model_(model), lowering_(lowering), reader_(model) {}

  void Visit(ir::MatmulOp matmul) {
    if (ir::DTypeOf(matmul) != DType::kF32 || matmul.getPacked()) return;
    const WeightMatrix* weights = reader_.Read(matmul.getRhs());
    const bool are_floats = weights != nullptr && ir::IsFloat(weights->values.dtype);
    if (lowering_.precision == Precision::kInt8 && weights != nullptr) {
      const bool are_quantized =
          are_floats ? Quantize(matmul, *weights) : ir::ByteSize(weights->values.dtype) == 1;
      if (are_quantized) return matmul.setPrecision(Precision::kInt8);
    }
    if (!lowering_.multiplies_bf16) return;
    if (matmul.getPrecision() == Precision::kFull) matmul.setPrecision(Precision::kBF16);
    if (are_floats && weights->values.dtype != DType::kBF16) Round(matmul, *weights);
  }

 private:
  // At the start of the model new weights are in reach of every matmul that shares them.
  mlir::OpBuilder AtStart() { return mlir::OpBuilder::atBlockBegin(model_.getBody()); }

  void Round(ir::MatmulOp matmul, const WeightMatrix& weights) {
    const Value rhs = matmul.getRhs();
    Value& rounded = rounded_[rhs];
    if (!rounded) {
      mlir::OpBuilder builder = AtStart();
      rounded =
          ir::ConstantOp::create(builder, rhs.getLoc(), ir::TypeOf(rhs).withDtype(DType::kBF16),
                                 RoundedToBF16(weights, model_.getContext()));
    }
    matmul.getRhsMutable().assign(rounded);
  }

  // Returns whether it did. Only packed weights are multiplied as integers.
  bool Quantize(ir::MatmulOp matmul, const WeightMatrix& weights) {
    if (matmul.getType().rank() != 2 || weights.rows() * weights.columns() == 1 ||
        !ir::FillsPanels(DType::kU8, weights.rows(), weights.columns()) ||
        (weights.rows() < kShallowestQuantizedWindow && ReadsWindows(matmul))) {
      return false;
    }
    const auto [entry, is_new] = quantized_.try_emplace(matmul.getRhs());
    if (is_new) entry->second = BuildQuantized(weights, matmul.getRhs());
    if (entry->second) matmul.getRhsMutable().assign(entry->second);
    return entry->second != nullptr;
  }

  // A dequantize, as a file would have it, or null.
  Value BuildQuantized(const WeightMatrix& weights, Value rhs) {
    mlir::MLIRContext* context = model_.getContext();
    const std::optional<Steps> finest = StepsOfBlocks(weights);
    if (!finest) return {};
    const Steps steps = Coarsened(*finest, weights);
    mlir::OpBuilder builder = AtStart();
    const mlir::Location at = rhs.getLoc();
    const ir::TensorType type = ir::TypeOf(rhs);
    const int64_t blocks = llvm::divideCeil(weights.rows(), steps.block);
    const auto number = [&](int64_t value) { return ir::ExprsOf(context).Constant(value); };

    Value scale =
        ir::ConstantOp::create(builder, at, ir::FloatData(context, DType::kF32, steps.sizes),
                               llvm::ArrayRef<int64_t>{blocks, 1, weights.columns()});
    scale = ir::BroadcastTo(builder, at, scale, {number(blocks), number(steps.block), type.dim(1)});
    scale = ir::ReshapeTo(builder, at, scale, {number(blocks * steps.block), type.dim(1)});
    scale = SliceAxis(builder, at, scale, 0, number(0), type.dim(0));
    const Value values = ir::ConstantOp::create(builder, at, type.withDtype(DType::kU8),
                                                Quantized(weights, steps, context));
    const Value zero_point =
        BuildSplat(builder, at, ir::IntegerData(context, DType::kU8, kZeroPoint), type.getDims());
    return ir::MapOp::create(builder, at, MapKind::kDequantize,
                             mlir::ValueRange{values, zero_point, scale});
  }

  ir::ModelOp model_;
  const Lowering lowering_;
  WeightReader reader_;
  llvm::DenseMap<Value, Value> rounded_;
  llvm::DenseMap<Value, Value> quantized_;
};

// The value in which `use` only moves elements: that of a view, a pad or a loop that collects
// them. Null for any other use.
Value MovedBy(mlir::OpOperand& use) {
  Operation* user = use.getOwner();
  const unsigned number = use.getOperandNumber();
  if (mlir::isa<ir::ContinueOp>(user)) {
    auto loop = mlir::cast<ir::LoopOp>(user->getParentOp());
    return number >= loop.getInits().size() ? loop.getResult(number) : Value();
  }
  auto pad = mlir::dyn_cast<ir::PadOp>(user);
  const bool moves = ir::IsView(user) || (pad && number == 0 && ir::SplatOf(pad.getFill()));
  return moves ? user->getResult(0) : Value();
}

// The values between `value` and the matmuls that read it. Absent unless all its readers are
// matmuls that may round it.
std::optional<std::vector<Value>> PathsToRoundingMatmuls(Value value) {
  std::vector<Value> between;
  for (size_t next = 0;; value = between[next++]) {
    for (mlir::OpOperand& use : value.getUses()) {
      auto matmul = mlir::dyn_cast<ir::MatmulOp>(use.getOwner());
      if (matmul && matmul.getPrecision() != Precision::kFull) continue;
      if (!between.emplace_back(MovedBy(use))) return std::nullopt;
    }
    if (next == between.size()) return between;
  }
}

void StoreNarrow(Operation* producer) {
  Value value = producer->getResult(0);
  if (ir::DTypeOf(value) != DType::kF32 || ir::IsWidenedConstant(value)) return;
  const std::optional<std::vector<Value>> between = PathsToRoundingMatmuls(value);
  if (!between) return;
  mlir::OpBuilder builder(producer->getNextNode());
  auto cast = ir::MapOp::create(builder, value.getLoc(), ir::TypeOf(value).withDtype(DType::kBF16),
                                MapKind::kCast, value, /*relaxed=*/true);
  value.replaceAllUsesExcept(cast, cast);
  for (Value moved : *between) {
    moved.setType(ir::TypeOf(moved).withDtype(DType::kBF16));
    auto pad = moved.getDefiningOp<ir::PadOp>();
    if (!pad) continue;
    builder.setInsertionPoint(pad);
    const ir::DataAttr fill =
        ir::FloatData(pad.getContext(), DType::kBF16, ir::FloatAt(ir::SplatOf(pad.getFill()), 0));
    pad.getFillMutable().assign(BuildSplat(builder, pad.getLoc(), fill, {}));
  }
}

// Whether `value` is only added to or multiplied, as in a GELU, on its way to matmuls that round it
// by far more than a relaxed erf errs.
bool IsRoundedLater(Value value, int steps = 8) {
  return steps > 0 && llvm::all_of(value.getUsers(), [&](Operation* user) {
           if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(user))
             return matmul.getPrecision() != Precision::kFull;
           auto map = mlir::dyn_cast<ir::MapOp>(user);
           const bool passes_on =
               map ? llvm::is_contained({MapKind::kAdd, MapKind::kMul}, map.getKind())
                   : ir::IsView(user);
           return passes_on && IsRoundedLater(user->getResult(0), steps - 1);
         });
}

void LowerPrecision(ir::ModelOp model, const Lowering& lowering) {
  if (lowering.precision != Precision::kFull) {
    MatmulLowerer lowerer(model, lowering);
    model.walk([&](ir::MatmulOp matmul) { lowerer.Visit(matmul); });
    model.walk([](ir::MapOp map) {
      if (map.getKind() == MapKind::kErf && IsRoundedLater(map)) map.setRelaxed(true);
    });
  }
  RemoveDeadCode(model);
  if (!lowering.multiplies_bf16) return;
  std::vector<Operation*> producers;
  model.walk([&](Operation* op) {
    if (mlir::isa<ir::MapOp, ir::MatmulOp, ir::ConcatOp, ir::GatherOp>(op)) producers.push_back(op);
  });
  for (Operation* producer : producers) StoreNarrow(producer);
  RemoveDeadCode(model);
}

class LowerPrecisionPass
    : public mlir::PassWrapper<LowerPrecisionPass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerPrecisionPass)

  explicit LowerPrecisionPass(const Lowering& lowering) {
    precision_ = lowering.precision;
    multiplies_bf16_ = lowering.multiplies_bf16;
  }
  // Cloning a pass copies the values of its options afterwards.
  LowerPrecisionPass(const LowerPrecisionPass& other) : PassWrapper(other) {}

  llvm::StringRef getName() const override { return getArgument(); }
  llvm::StringRef getArgument() const override { return "lower-precision"; }
  llvm::StringRef getDescription() const override { return "Let matmuls run in bf16 or int8"; }
  void runOnOperation() override { LowerPrecision(getOperation(), {precision_, multiplies_bf16_}); }

 private:
  Option<Precision> precision_{
      *this, "precision", llvm::cl::desc("The least precision allowed"),
      llvm::cl::values(clEnumValN(Precision::kFull, "full", "The model's"),
                       clEnumValN(Precision::kBF16, "bf16", "Operands rounded to bf16"),
                       clEnumValN(Precision::kInt8, "int8", "Weights quantised to 8 bits"))};
  Option<bool> multiplies_bf16_{*this, "multiplies-bf16",
                                llvm::cl::desc("Whether some target has bf16 instructions")};
};

}  // namespace

std::unique_ptr<mlir::Pass> CreateLowerPrecisionPass(const Lowering& lowering) {
  return std::make_unique<LowerPrecisionPass>(lowering);
}

}  // namespace pliant::transforms
