// Reductions, scans, and the positions of extreme elements.
#include <limits>

#include "compiler/onnx/op_table.h"

namespace pliant::onnx {
namespace {

using Formula = Tensor (*)(Tensor x, const Axes& axes);

template <ReduceKind kKind>
Tensor Plain(Tensor x, const Axes& axes) {
  // The least and greatest u8 are also the right identities for bools.
  return Reduce(kKind, x.dtype() == DType::kBool ? Cast(x, DType::kU8) : x, axes);
}

Tensor AsFloat(Tensor x) { return ir::IsFloat(x.dtype()) ? x : Cast(x, DType::kF64); }
Tensor Sum(Tensor x, const Axes& axes) { return Reduce(ReduceKind::kSum, x, axes); }
Tensor SumSquare(Tensor x, const Axes& axes) { return Sum(x * x, axes); }
Tensor L1(Tensor x, const Axes& axes) { return Sum(Abs(x), axes); }
Tensor L2(Tensor x, const Axes& axes) { return Sqrt(SumSquare(AsFloat(x), axes)); }
Tensor LogSum(Tensor x, const Axes& axes) { return Log(Sum(AsFloat(x), axes)); }

// The sum of narrow integers may overflow where their mean does not.
Tensor WideMean(Tensor x, const Axes& axes) {
  const bool narrow = ir::IsInteger(x.dtype()) && ir::ByteSize(x.dtype()) < 8;
  return Mean(narrow ? Cast(x, DType::kI64) : x, axes);
}

Tensor LogSumExp(Tensor x, const Axes& axes) {
  x = AsFloat(x);
  const Tensor max = Reduce(ReduceKind::kMax, x, axes);
  const Tensor shift = Where(Lt(Abs(max), std::numeric_limits<double>::infinity()), max, 0);
  return LogSum(Exp(x - shift), axes) + shift;
}

template <Formula kFormula>
Result ImportReduce(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.Constants(1, "axes"));
  PLIANT_ASSIGN_OR_RETURN(Axes axes, node.AxisList(given, x.rank()));
  if (axes.empty() && !node.Flag("noop_with_empty_axes")) axes = AxisRange(0, x.rank());
  const Tensor y = Cast(kFormula(Widen(x), axes), x.dtype());
  return node.Flag("keepdims", true) ? y : DropAxes(y, axes);
}

// Keeps the axis. A NaN counts as the extreme, as in NumPy.
Tensor ArgExtreme(ReduceKind kind, Tensor x, int64_t axis, bool last) {
  Builder& builder = x.builder();
  x = Widen(x);
  Tensor found = Eq(x, Reduce(kind, x, {axis}));
  if (ir::IsFloat(x.dtype())) found = found | ~Eq(x, x);
  const Tensor positions = Iota(builder, x.dim(axis), axis, x.rank());
  const Tensor elsewhere = Scalar(builder, last ? builder.Int(-1) : x.dim(axis));
  return Reduce(last ? ReduceKind::kMax : ReduceKind::kMin, Where(found, positions, elsewhere),
                {axis});
}

template <ReduceKind kKind>
Result ImportArgExtreme(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  node.builder().Require(shape::Less(0, x.dim(axis)),
                         "has nothing to choose from: axis {0} has size 0",
                         node.builder().Int(axis));
  const Tensor y = ArgExtreme(kKind, x, axis, node.Flag("select_last_index"));
  return node.Flag("keepdims", true) ? y : DropAxes(y, {axis});
}

Result ImportHardmax(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -1), x.rank()));
  const Tensor first = ArgExtreme(ReduceKind::kMax, x, axis, /*last=*/false);
  return Cast(Eq(Iota(node.builder(), x.dim(axis), axis, x.rank()), first), x.dtype());
}

template <ReduceKind kKind>
Result ImportScan(const Node& node) {
  Builder& builder = node.builder();
  Tensor x = Widen(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.Constants(1, ""));
  if (given.size() != 1) return node.Error("needs one axis, but has ", given.size());
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(given[0], x.rank()));
  const Expr size = x.dim(axis);
  const auto orient = [&](Tensor y) {
    return node.Flag("reverse") ? Slice(y, axis, size - 1, size, builder.Int(-1)) : y;
  };
  x = orient(x);
  if (node.Flag("exclusive")) {
    Dims low(x.rank(), builder.Int(0));
    low[axis] = builder.Int(1);
    x = Pad(x, Scalar(builder, x.dtype(), kKind == ReduceKind::kSum ? 0 : 1), low, x.dims());
  }
  x = builder.Emit<ir::ScanOp>(x.type(), kKind, x.value(), axis);
  return Cast(orient(x), node.input(0).dtype());
}

constexpr char kOld[] = "axes:I keepdims:b";
constexpr char kNew[] = "keepdims:b noop_with_empty_axes:b";

constexpr OpRule kRules[] = {
    {"ArgMax", 1, "N", "axis:i keepdims:b", ImportArgExtreme<ReduceKind::kMax>},
    {"ArgMax", 12, "N", "axis:i keepdims:b select_last_index:b",
     ImportArgExtreme<ReduceKind::kMax>},
    {"ArgMin", 1, "N", "axis:i keepdims:b", ImportArgExtreme<ReduceKind::kMin>},
    {"ArgMin", 12, "N", "axis:i keepdims:b select_last_index:b",
     ImportArgExtreme<ReduceKind::kMin>},
    {"CumProd", 26, "Ni", "exclusive:b reverse:b", ImportScan<ReduceKind::kProduct>},
    {"CumSum", 11, "Ni", "exclusive:b reverse:b", ImportScan<ReduceKind::kSum>},
    {"Hardmax", 13, "F", "axis:i", ImportHardmax},
    {"ReduceL1", 1, "N", kOld, ImportReduce<L1>},
    {"ReduceL1", 18, "N?i", kNew, ImportReduce<L1>},
    {"ReduceL2", 1, "N", kOld, ImportReduce<L2>},
    {"ReduceL2", 18, "N?i", kNew, ImportReduce<L2>},
    {"ReduceLogSum", 1, "N", kOld, ImportReduce<LogSum>},
    {"ReduceLogSum", 18, "N?i", kNew, ImportReduce<LogSum>},
    {"ReduceLogSumExp", 1, "N", kOld, ImportReduce<LogSumExp>},
    {"ReduceLogSumExp", 18, "N?i", kNew, ImportReduce<LogSumExp>},
    {"ReduceMax", 1, "N", kOld, ImportReduce<Plain<ReduceKind::kMax>>},
    {"ReduceMax", 18, "A?i", kNew, ImportReduce<Plain<ReduceKind::kMax>>},
    {"ReduceMean", 1, "N", kOld, ImportReduce<WideMean>},
    {"ReduceMean", 18, "N?i", kNew, ImportReduce<WideMean>},
    {"ReduceMin", 1, "N", kOld, ImportReduce<Plain<ReduceKind::kMin>>},
    {"ReduceMin", 18, "A?i", kNew, ImportReduce<Plain<ReduceKind::kMin>>},
    {"ReduceProd", 1, "N", kOld, ImportReduce<Plain<ReduceKind::kProduct>>},
    {"ReduceProd", 18, "N?i", kNew, ImportReduce<Plain<ReduceKind::kProduct>>},
    {"ReduceSum", 1, "N", kOld, ImportReduce<Sum>},
    {"ReduceSum", 13, "N?i", kNew, ImportReduce<Sum>},
    {"ReduceSumSquare", 1, "N", kOld, ImportReduce<SumSquare>},
    {"ReduceSumSquare", 18, "N?i", kNew, ImportReduce<SumSquare>},
};

}  // namespace

llvm::ArrayRef<OpRule> ReductionRules() { return kRules; }

}  // namespace pliant::onnx
