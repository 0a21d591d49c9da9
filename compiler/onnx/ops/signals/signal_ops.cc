// Fourier transforms, windows and the mel scale.
#include <numbers>

#include "compiler/onnx/graph/op_table.h"
#include "compiler/onnx/ops/images/windows.h"
#include "compiler/onnx/ops/signals/fourier.h"

namespace pliant::onnx {
namespace {

// The last axis holds a real part, and perhaps an imaginary one.
absl::StatusOr<Complex> PartsOf(const Node& node, Tensor x) {
  Builder& builder = node.builder();
  const Expr count = x.dim(-1);
  builder.Require(shape::And(shape::LessEqual(1, count), shape::LessEqual(count, 2)),
                  "needs a last dim of 1 for real numbers or 2 for complex ones, but has {0}",
                  count);
  const bool is_real = builder.Settle(shape::Equal(count, 1), true, "whether its input is real");
  PLIANT_RETURN_IF_ERROR(builder.status());
  x = Widen(Refresh(x));
  return Complex{Pick(x, x.rank() - 1, 0), is_real ? Tensor() : Pick(x, x.rank() - 1, 1)};
}

// Transforms along the last axis.
absl::StatusOr<Complex> TransformLast(const Node& node, Complex x, bool is_one_sided) {
  Builder& builder = node.builder();
  Dims dims = x.re.dims().vec();
  const Dims matrix = {Product(builder, x.re.dims().drop_back()), dims.back()};
  if (is_one_sided) dims.back() = shape::FloorDiv(dims.back(), 2) + 1;
  x = Each(x, [&](Tensor part) { return Reshape(part, matrix); });
  PLIANT_ASSIGN_OR_RETURN(const Complex y, Transform(node, x, dims.back()));
  return Complex{Reshape(y.re, dims), Reshape(y.im, dims)};
}

absl::Status RequireLength(Builder& builder, Expr length) {
  builder.Require(shape::Less(0, length), "cannot transform {0} samples; there must be at least 1",
                  length);
  return builder.status();
}

// The whole spectrum of `length` real samples, from its first half, along the last axis.
Complex Mirrored(const Complex& half, Expr length) {
  Builder& builder = half.re.builder();
  const int64_t axis = half.re.rank() - 1;
  const Tensor bins = Iota(builder, length);
  const Tensor sources = Minimum(bins, Scalar(builder, length) - bins);
  const auto whole = [&](Tensor part) {
    return Take(WithSize(part, axis, shape::FloorDiv(length, 2) + 1), sources, axis);
  };
  if (!half.im) return {whole(half.re)};
  const Tensor im = whole(half.im);
  return {whole(half.re), Where(Eq(bins, sources), im, -im)};
}

Result ImportDft(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2));
  const int64_t last = node.input(0).rank() - 2;
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.GivenAxes(2, ""));
  PLIANT_ASSIGN_OR_RETURN(
      const int64_t axis,
      node.Axis(given.empty() ? node.Int("axis", node.opset() < 20 ? 1 : -2) : given[0], last + 2));
  if (axis > last)
    return node.Error(
        "cannot transform along the last axis, which holds the parts of complex numbers");
  PLIANT_ASSIGN_OR_RETURN(Complex x, PartsOf(node, MoveAxis(node.input(0), axis, last)));
  const bool inverts = node.Flag("inverse");
  const bool gives_reals = inverts && node.Flag("onesided");
  PLIANT_ASSIGN_OR_RETURN(
      const Expr length,
      node.ScalarValue(1, gives_reals ? 2 * x.re.dim(last) - 2 : x.re.dim(last)));
  PLIANT_RETURN_IF_ERROR(RequireLength(builder, length));
  x = gives_reals ? Mirrored(x, length)
                  : Each(x, [&](Tensor part) { return WithSize(part, last, length); });
  // The inverse is the conjugate of the conjugate's transform, over the length.
  if (inverts && x.im) x.im = -x.im;
  PLIANT_ASSIGN_OR_RETURN(Complex y, TransformLast(node, x, node.Flag("onesided") && !inverts));
  const Tensor count = Scalar(builder, length, y.re.dtype());
  if (inverts) y = {y.re / count, -y.im / count};
  return Cast(
      MoveAxis(Stack(gives_reals ? Tensors{y.re} : Tensors{y.re, y.im}, last + 1), last, axis),
      node.input(0).dtype());
}

// From [batch, samples] to [batch, frames, length].
Tensor Frames(Tensor signal, Expr length, Expr step) {
  Builder& builder = signal.builder();
  const Expr count = builder.Simplify(shape::FloorDiv(signal.dim(1) - length, step) + 1);
  if (!step.constant())
    return Take(signal, Iota(builder, count, 0, 2) * Scalar(builder, step) + Iota(builder, length),
                1);
  return Slide(signal,
               {{.taps = length,
                 .stride = *step.constant(),
                 .low = builder.Int(0),
                 .high = builder.Int(0),
                 .count = count}},
               0);
}

Result ImportStft(const Node& node) {
  enum : size_t { kStep = 1, kWindow, kLength };
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 2, 3));
  // PyTorch leaves out the last axis of a real signal.
  PLIANT_ASSIGN_OR_RETURN(Complex x,
                          PartsOf(node, AppendAxes(node.input(0), 3 - node.input(0).rank())));
  const Tensor window = node.input(kWindow);
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kWindow, Expr()));
  PLIANT_ASSIGN_OR_RETURN(const Expr step, node.ScalarValue(kStep));
  PLIANT_ASSIGN_OR_RETURN(Expr length,
                          node.ScalarValue(kLength, window ? window.dim(0) : x.re.dim(1)));
  PLIANT_RETURN_IF_ERROR(node.ExpectDims(kWindow, length));
  length = builder.Simplify(length);
  builder.Require(shape::Less(0, step), "has a step of {0}; it must be at least 1", step);
  builder.Require(shape::LessEqual(length, x.re.dim(1)),
                  "has frames of {0}, which do not fit a signal of {1}", {length, x.re.dim(1)});
  PLIANT_RETURN_IF_ERROR(RequireLength(builder, length));
  x = Each(x, [&](Tensor part) {
    return window ? Frames(part, length, step) * Widen(window) : Frames(part, length, step);
  });
  PLIANT_ASSIGN_OR_RETURN(const Complex y, TransformLast(node, x, node.Flag("onesided", true)));
  return Cast(Stack({y.re, y.im}, 3), node.input(0).dtype());
}

absl::StatusOr<Expr> SizeInput(const Node& node, size_t input) {
  PLIANT_ASSIGN_OR_RETURN(const Expr size, node.ScalarValue(input));
  node.builder().Require(shape::LessEqual(0, size), "is given the negative size {0}", size);
  return size;
}

// The sum over k of coefficients[k] * cos(2 pi k n / period).
Result CosineWindow(const Node& node, llvm::ArrayRef<double> coefficients) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Expr size, SizeInput(node, 0));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("output_datatype"));
  const DType working = dtype == DType::kF32 ? dtype : DType::kF64;
  const Tensor angles = Cast(Iota(builder, size), working) * (2 * std::numbers::pi) /
                        Scalar(builder, node.Flag("periodic", true) ? size : size - 1, working);
  Tensor window = Scalar(builder, working, coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k)
    window = window + Map(MapKind::kCos, {angles * k}) * coefficients[k];
  return Cast(window, dtype);
}

Result ImportBlackmanWindow(const Node& node) { return CosineWindow(node, {0.42, -0.5, 0.08}); }

Result ImportHammingWindow(const Node& node) {
  if (node.opset() < 29) return CosineWindow(node, {25.0 / 46, -21.0 / 46});
  return CosineWindow(node, {node.Float("alpha", 0.54F), -node.Float("beta", 0.46F)});
}

Result ImportHannWindow(const Node& node) { return CosineWindow(node, {0.5, -0.5}); }

// Each column is a triangle over the bins, between its two neighbours' peaks.
Result ImportMelWeightMatrix(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_ASSIGN_OR_RETURN(const Expr bands, SizeInput(node, 0));
  PLIANT_ASSIGN_OR_RETURN(const Expr length, SizeInput(node, 1));
  PLIANT_ASSIGN_OR_RETURN(const DType dtype, node.Dtype("output_datatype"));
  Tensors given;
  for (size_t i = 0; i < 5; ++i) {
    PLIANT_ASSIGN_OR_RETURN(const Tensor scalar, node.ScalarInput(i));
    given.push_back(Cast(scalar, DType::kF64));
  }
  // The mel scale, but for a constant factor.
  const Tensor low = Map(MapKind::kLog1p, {given[3] / 700});
  const Tensor step = (Map(MapKind::kLog1p, {given[4] / 700}) - low) / (given[0] + 2);
  const Tensor hertz =
      Map(MapKind::kExpm1, {Cast(Iota(builder, bands + 2), DType::kF64) * step + low}) * 700;
  const Tensor peaks = Floor((given[1] + 1) * hertz / given[2]);
  const auto from = [&](int64_t first) { return Slice(peaks, 0, first, bands); };
  const Tensor bins = Cast(Iota(builder, shape::FloorDiv(length, 2) + 1, 0, 2), DType::kF64);
  const Tensor side = Where(Lt(bins, from(1)), (bins - from(0)) / (from(1) - from(0)),
                            (from(2) - bins) / (from(2) - from(1)));
  return Cast(Where(Eq(bins, from(1)), 1, Maximum(side, 0)), dtype);
}

constexpr char kWindow[] = "output_datatype:i periodic:b";

}  // namespace

constexpr Rules kSignalRules = {
    {"BlackmanWindow", 17, "i", kWindow, ImportBlackmanWindow},
    {"DFT", 17, "F?i", "axis:i inverse:b onesided:b", ImportDft},
    {"DFT", 20, "F?ii", "inverse:b onesided:b", ImportDft},
    {"HammingWindow", 17, "i", "alpha:f@29 beta:f@29 output_datatype:i periodic:b",
     ImportHammingWindow},
    {"HannWindow", 17, "i", kWindow, ImportHannWindow},
    {"MelWeightMatrix", 17, "iiiFF", "output_datatype:i", ImportMelWeightMatrix},
    {"STFT", 17, "Fi?Fi", "onesided:b", ImportStft},
};

}  // namespace pliant::onnx
