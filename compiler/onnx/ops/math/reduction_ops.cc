// Reductions, scans, and the positions of extreme elements.

#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/op_table.h"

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
  const Tensor shift = Where(Lt(Abs(max), kInfinity), max, 0);
  return LogSum(Exp(x - shift), axes) + shift;
}

template <Formula kFormula>
Result ImportReduce(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.GivenAxes(1, "axes"));
  PLIANT_ASSIGN_OR_RETURN(Axes axes, node.AxisSet(given, x.rank()));
  if (axes.empty() && !node.Flag("noop_with_empty_axes")) axes = AxisRange(0, x.rank());
  const Tensor y = Cast(kFormula(Widen(x), axes), x.dtype());
  return node.Flag("keepdims", true) ? y : DropAxes(y, axes);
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
  Tensor x = node.input(0);
  // Before opset 13, all the axes from `axis` on count as one.
  const bool flattens = node.opset() < 13;
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis,
                          node.Axis(node.Int("axis", flattens ? 1 : -1), x.rank()));
  const Expr rest = Product(node.builder(), x.dims().drop_front(axis));
  if (flattens) x = Reshape(x, Joined(x.dims().take_front(axis), rest));
  const Tensor wins =
      Eq(Iota(node.builder(), x.dim(axis), axis, x.rank()), ArgExtreme(ReduceKind::kMax, x, axis));
  return Reshape(Cast(wins, x.dtype()), node.input(0).dims());
}

template <ReduceKind kKind>
Result ImportScan(const Node& node) {
  Tensor x = Widen(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.GivenAxes(1, ""));
  if (given.size() != 1) return node.Error("needs one axis, but has ", given.size());
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(given[0], x.rank()));
  const auto orient = [&](Tensor y) { return node.Flag("reverse") ? Reverse(y, axis) : y; };
  x = orient(x);
  if (node.Flag("exclusive"))
    x = PadAxis(x, kKind == ReduceKind::kSum ? 0 : 1, axis, 1, x.dim(axis));
  x = Scan(kKind, x, axis);
  return Cast(orient(x), node.input(0).dtype());
}

// No one shift would keep every prefix in range, so each round adds in what lies twice as far back.
Result ImportLogCumSumExp(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = Widen(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  const Tensor distances = PowersOfTwo(builder);
  const auto round = [&](Expr number, const Tensors& sums) -> absl::StatusOr<Turn> {
    const Expr distance = SizeFrom(Pick(distances, 0, number));
    const Tensor earlier = PadAxis(sums[0], -kInfinity, axis, distance, x.dim(axis));
    const Tensor greater = Maximum(sums[0], earlier);
    const Tensor excess = Map(MapKind::kLog1p, {Exp(-Abs(sums[0] - earlier))});
    return Turn{{Where(Lt(Abs(greater), kInfinity), greater + excess, greater)}};
  };
  PLIANT_ASSIGN_OR_RETURN(const Turn last,
                          Repeat(node, DoublingsToReach(builder, x.dim(axis)), {x}, round));
  return Cast(last.carried[0], node.input(0).dtype());
}

constexpr char kOld[] = "axes:I keepdims:b";
constexpr char kNew[] = "keepdims:b noop_with_empty_axes:b";

}  // namespace

constexpr Rules kReductionRules = {
    {"ArgMax", 1, "N", "axis:i keepdims:b select_last_index:b@12",
     ImportArgExtreme<ReduceKind::kMax>},
    {"ArgMin", 1, "N", "axis:i keepdims:b select_last_index:b@12",
     ImportArgExtreme<ReduceKind::kMin>},
    {"CumProd", 26, "Ni", "exclusive:b reverse:b", ImportScan<ReduceKind::kProduct>},
    {"CumSum", 11, "Ni", "exclusive:b reverse:b", ImportScan<ReduceKind::kSum>},
    {"LogCumSumExp", 29, "F", "axis:i", ImportLogCumSumExp},
    {"Hardmax", 1, "F", "axis:i", ImportHardmax},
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

}  // namespace pliant::onnx
