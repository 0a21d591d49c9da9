// Ops that change an image's size: by sampling it, or by trading positions for channels.
#include <algorithm>

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/resample.h"

namespace pliant::onnx {
namespace {

// An axis that changes. The tensors are floats of rank 0.
struct Change {
  int64_t axis;
  Expr size;
  Tensor scale;
  Tensor crop_start;
  Tensor crop_end;
};
using Changes = std::vector<Change>;

// Before opset 11, Resize is Upsample: one coordinate transform, and no sizes.
bool IsUpsample(const Node& node) { return node.opset() < 11; }

DType PositionType(const Node& node) {
  const DType dtype = node.input(0).dtype();
  const bool fits_f32 = ir::IsFloat(dtype) ? dtype != DType::kF64 : ir::ByteSize(dtype) <= 2;
  return fits_f32 ? DType::kF32 : DType::kF64;
}

Tensor Real(const Node& node, Expr value) {
  return Scalar(node.builder(), value, PositionType(node));
}

bool IsGiven(Tensor input) { return input && !input.type().elementCount().Is(0); }

// The elements of a list of floats.
absl::StatusOr<Tensors> Floats(const Node& node, size_t input, int64_t length) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(input, 1, 1));
  PLIANT_RETURN_IF_ERROR(node.ExpectCount(input, builder.Int(length)));
  const Tensor all = Cast(Reshape(node.input(input), builder.Int(length)), PositionType(node));
  Tensors elements;
  for (int64_t i = 0; i < length; ++i) elements.push_back(Pick(all, 0, i));
  return elements;
}

absl::StatusOr<Tensors> ScalesOf(const Node& node, int64_t length) {
  if (!node.Has("scales")) return Floats(node, IsUpsample(node) ? 1 : 2, length);
  Tensors scales;
  for (double scale : node.Floats("scales")) {
    scales.push_back(Scalar(node.builder(), PositionType(node), scale));
  }
  if (std::ssize(scales) == length) return scales;
  return node.Error("has ", scales.size(), " scales for an input of rank ", length);
}

Expr WholePartOf(Tensor size) { return ValueOf(Cast(Floor(size), DType::kI64)); }

// Sizes are products in f32, so that a scale of 0.7 makes 7 of 10.
absl::StatusOr<Changes> ChangesByScales(const Node& node, const Axes& axes) {
  // With a multiple of one over this, the product is exact and can stay an expression.
  constexpr int64_t kDenominator = 256;
  PLIANT_ASSIGN_OR_RETURN(const Tensors scales, ScalesOf(node, axes.size()));
  Changes changes;
  for (auto [axis, scale] : llvm::zip_equal(axes, scales)) {
    const Expr from = node.input(0).dim(axis);
    Expr size;
    if (const std::optional<double> known = OnlyElement(scale)) {
      if (!(*known > 0 && *known <= INT32_MAX)) {
        return node.Error("has the scale ", *known, ", which must be above 0 and below 2^31");
      }
      const auto numerator = static_cast<int64_t>(*known * kDenominator);
      if (numerator == *known * kDenominator)
        size = shape::FloorDiv(from * numerator, kDenominator);
    }
    if (!size) size = WholePartOf(Cast(Real(node, from), DType::kF32) * Cast(scale, DType::kF32));
    changes.push_back({axis, size, scale});
  }
  return changes;
}

absl::StatusOr<Changes> ChangesBySizes(const Node& node, const Axes& axes) {
  PLIANT_ASSIGN_OR_RETURN(
      const std::string policy,
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  PLIANT_ASSIGN_OR_RETURN(const Dims sizes, node.List(3, axes.size()));
  Changes changes;
  Tensor common;
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    const Expr from = node.input(0).dim(axis);
    const Tensor scale = node.builder().facts().ProvesEqual(size, from)
                             ? Real(node, node.builder().Int(1))
                             : Real(node, size) / Real(node, from);
    changes.push_back({axis, size, scale});
    const MapKind extreme = policy == "not_larger" ? MapKind::kMin : MapKind::kMax;
    common = common ? Binary(extreme, common, scale) : scale;
  }
  if (policy == "stretch") return changes;
  for (Change& change : changes) {
    change.scale = common;
    change.size = WholePartOf(common * Real(node, node.input(0).dim(change.axis)) + 0.5);
  }
  return changes;
}

absl::StatusOr<Changes> ChangesOf(const Node& node, bool crops) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(
      const Axes axes,
      node.AxisList(node.Has("axes") ? node.Ints("axes") : AxisRange(0, x.rank()), x.rank()));
  const bool by_sizes = IsGiven(node.input(3));
  if (!IsUpsample(node) && by_sizes == IsGiven(node.input(2))) {
    return node.Error("needs either scales or sizes, and not both");
  }
  PLIANT_ASSIGN_OR_RETURN(Changes changes,
                          by_sizes ? ChangesBySizes(node, axes) : ChangesByScales(node, axes));
  for (const Change& change : changes) {
    const Expr from = x.dim(change.axis);
    builder.Require(shape::LessEqual(0, change.size), "cannot resize to {0}", change.size);
    builder.Require(shape::Or(shape::Less(0, from), shape::Equal(change.size, 0)),
                    "cannot resize an empty axis to {0}", change.size);
  }
  PLIANT_RETURN_IF_ERROR(builder.status());
  if (!crops) {
    llvm::erase_if(changes, [&](const Change& change) { return OnlyElement(change.scale) == 1; });
    return changes;
  }
  if (!node.input(1)) return node.Error("needs a roi for tf_crop_and_resize");
  PLIANT_ASSIGN_OR_RETURN(const Tensors roi, Floats(node, 1, 2 * axes.size()));
  for (auto [i, change] : llvm::enumerate(changes)) {
    change.crop_start = roi[i];
    change.crop_end = roi[axes.size() + i];
  }
  return changes;
}

// Where in the input each position of the result lies.
Tensor SourcePositions(const Node& node, const std::string& transform, const Change& change) {
  const Tensor at = Cast(Iota(node.builder(), change.size), PositionType(node));
  const Tensor from = Real(node, node.input(0).dim(change.axis));
  const Tensor to = Real(node, change.size);
  if (transform == "asymmetric") return at / change.scale;
  if (transform == "align_corners") return at * (from - 1) / Maximum(to - 1, 1);
  if (transform == "tf_half_pixel_for_nn") return (at + 0.5) / change.scale;
  if (transform == "tf_crop_and_resize") {
    const Tensor width = change.crop_end - change.crop_start;
    return change.crop_start * (from - 1) +
           Where(Lt(1, to), at * width * (from - 1) / (to - 1), width * (from - 1) / 2);
  }
  const Tensor centred = (at + 0.5) / change.scale - 0.5;
  if (transform == "pytorch_half_pixel") return Where(Lt(1, to), centred, 0);
  if (transform == "half_pixel") return centred;
  return from / 2 * (1 - to / (change.scale * from)) + centred;
}

// ONNX Runtime and PyTorch copy an image whose scales leave all of its sizes as they are.
Expr KeepsEverySize(const Node& node, const Changes& changes) {
  Expr keeps = node.builder().Int(1);
  for (const Change& change : changes) {
    const Expr from = node.input(0).dim(change.axis);
    keeps = shape::And(keeps, shape::And(shape::Equal(change.size, from), shape::Less(0, from)));
  }
  return node.builder().Simplify(keeps);
}

Tensor Round(const Node& node, const std::string& rounding, Tensor positions, Tensor scale) {
  const auto ceil = [](Tensor x) { return Map(MapKind::kCeil, {x}); };
  if (IsUpsample(node)) return Where(Lt(scale, 1), ceil(positions), Floor(positions));
  if (rounding == "floor") return Floor(positions);
  if (rounding == "ceil") return ceil(positions);
  // A position that is halfway in exact arithmetic may be an ulp to either side in f32.
  constexpr double kTie = 1e-6;
  const Tensor below = Floor(positions);
  const Tensor past_half = positions - below - 0.5;
  return Where(Lt(rounding == "round_prefer_ceil" ? -kTie : kTie, past_half), below + 1, below);
}

bool Enlarges(const Change& change) { return OnlyElement(change.scale) >= 1; }

Result ImportResize(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const std::string mode,
                          node.Choice("mode", {"nearest", "linear", "cubic"}));
  PLIANT_ASSIGN_OR_RETURN(
      const std::string rounding,
      node.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  PLIANT_ASSIGN_OR_RETURN(
      std::string transform,
      node.Choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  if (IsUpsample(node)) transform = "asymmetric";
  const bool crops = transform == "tf_crop_and_resize";
  PLIANT_ASSIGN_OR_RETURN(Changes changes, ChangesOf(node, crops));
  // Only the last axis takes its elements one by one, so it goes where there are fewest.
  if (llvm::all_of(changes, Enlarges)) std::ranges::reverse(changes);
  const Filter filter = {mode == "cubic", node.Float("cubic_coeff_a", -0.75F),
                         node.Flag("exclude_outside")};
  const Tensor x = node.input(0);
  Tensor y = mode == "nearest" ? x : Cast(x, PositionType(node));
  const Expr copies = crops ? node.builder().Int(0) : KeepsEverySize(node, changes);
  Tensor outside;
  for (const Change& change : changes) {
    Tensor positions = SourcePositions(node, transform, change);
    if (!copies.Is(0)) {
      positions = Where(node.builder().Literal(DType::kBool, {}, {copies}),
                        Cast(Iota(node.builder(), change.size), positions.dtype()), positions);
    }
    if (mode == "nearest") {
      y = SampleNearest(y, change.axis, Round(node, rounding, positions, change.scale));
    } else if (node.Flag("antialias")) {
      y = InterpolateSmoothly(y, change.axis, positions, filter, change.scale);
    } else {
      y = Interpolate(y, change.axis, positions, filter);
    }
    if (!crops) continue;
    const Tensor beyond = Lt(positions, 0) | Lt(Real(node, x.dim(change.axis) - 1), positions);
    const Tensor placed = AppendAxes(beyond, x.rank() - 1 - change.axis);
    outside = outside ? outside | placed : placed;
  }
  if (outside) {
    const Tensor fill = Scalar(node.builder(), DType::kF32, node.Float("extrapolation_value"));
    y = Where(outside, Cast(fill, y.dtype()), y);
  }
  if (ir::IsFloat(y.dtype()) && !ir::IsFloat(x.dtype())) y = Map(MapKind::kRound, {y});
  return Cast(y, x.dtype());
}

template <bool kToSpace>
Result ImportBlocks(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 4, 4));
  PLIANT_ASSIGN_OR_RETURN(const std::string mode, node.Choice("mode", {"DCR", "CRD"}));
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const int64_t size, node.IntWithin("blocksize", 0, 1, INT32_MAX));
  const Tensor x = node.input(0);
  const Expr block = builder.Int(size);
  const auto divide = [&](Expr dim, Expr by) {
    return DivideEvenly(builder, dim, by, "cannot divide {0} into blocks of {1}");
  };
  const Expr n = x.dim(0);
  const Expr c = kToSpace ? divide(x.dim(1), block * block) : x.dim(1);
  const Expr h = kToSpace ? x.dim(2) : divide(x.dim(2), block);
  const Expr w = kToSpace ? x.dim(3) : divide(x.dim(3), block);
  PLIANT_RETURN_IF_ERROR(builder.status());
  const bool blocks_first = mode == "DCR";
  if (kToSpace) {
    const Tensor moved =
        blocks_first ? Transpose(Reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                     : Transpose(Reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
    return Reshape(moved, {n, c, h * block, w * block});
  }
  const Tensor moved = Transpose(Reshape(x, {n, c, h, block, w, block}),
                                 blocks_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4});
  return Reshape(moved, {n, c * block * block, h, w});
}

Result ImportUpsample(const Node& node) {
  if (IsUpsample(node)) return ImportResize(node);
  return node.Error("is deprecated in opset ", node.opset(), "; use Resize");
}

}  // namespace

constexpr Rules kResizeRules = {
    {"DepthToSpace", 1, "A", "blocksize:i! mode:s", ImportBlocks<true>},
    {"Resize", 10, "Af", "mode:s", ImportResize},
    {"Resize", 11, "A?ffi",
     "antialias:b axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:b "
     "extrapolation_value:f keep_aspect_ratio_policy:s mode:s nearest_mode:s",
     ImportResize},
    {"SpaceToDepth", 1, "A", "blocksize:i! mode:s", ImportBlocks<false>},
    {"Upsample", 7, "A", "mode:s scales:F!", ImportUpsample},
    {"Upsample", 9, "Af", "mode:s", ImportUpsample},
};

}  // namespace pliant::onnx
