#include "compiler/onnx/ops/signals/fourier.h"

#include <cmath>
#include <numbers>

#include "compiler/onnx/emit/control_flow.h"

namespace pliant::onnx {
namespace {

using std::numbers::pi;

// Up to this length, one matrix product is quicker than the passes that would save its arithmetic.
constexpr int64_t kLongestDirect = 256;
constexpr int64_t kLargestFactor = 32;
// A longer one's constants would swell the model.
constexpr int64_t kLongestStatic = int64_t{1} << 22;

// `b` has both parts.
Complex operator*(const Complex& a, const Complex& b) {
  if (!a.im) return {a.re * b.re, a.re * b.im};
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

Complex Conjugate(const Complex& z) { return {z.re, -z.im}; }

// The constant matrix of exp(-2 pi i * row * column / n). Whole right angles are exact.
Complex Roots(Tensor like, int64_t rows, int64_t columns, int64_t n) {
  Builder& builder = like.builder();
  const auto part = [&](int64_t quarters) {
    std::vector<double> values;
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t angle = (4 * (i / columns) * (i % columns) + quarters * n) % (4 * n);
      values.push_back(angle % (2 * n) == n ? 0 : std::cos(pi / 2 * angle / n));
    }
    return Reshape(List(builder, like.dtype(), values), {builder.Int(rows), builder.Int(columns)});
  };
  return {part(0), part(1)};
}

// exp(-pi i * steps / n) for a list of i64.
Complex HalfTurns(Tensor steps, Expr n, DType dtype) {
  const Tensor angles = Cast(steps, DType::kF64) * -pi / Scalar(steps.builder(), n, DType::kF64);
  return {Cast(Map(MapKind::kCos, {angles}), dtype), Cast(Map(MapKind::kSin, {angles}), dtype)};
}

Complex Direct(const Complex& x, int64_t n, int64_t bins) {
  const Complex roots = Roots(x.re, n, bins, n);
  Tensor matrix = Concat({roots.re, roots.im}, 1);
  if (x.im) matrix = Concat({matrix, Concat({-roots.im, roots.re}, 1)}, 0);
  const Tensor both = Matmul(x.im ? Concat({x.re, x.im}, 1) : x.re, matrix);
  return {Slice(both, 1, 0, bins), Slice(both, 1, bins, bins)};
}

// Cooley and Tukey's step: transforms of length `factor` down the columns of a row seen as a
// matrix, a rotation, and transforms along its rows.
absl::StatusOr<Complex> Factored(const Node& node, Complex x, int64_t n, int64_t factor) {
  Builder& builder = node.builder();
  const Expr rows = x.re.dim(0);
  const Expr wide = builder.Int(n / factor);
  x = Direct(Each(x,
                  [&](Tensor part) {
                    return JoinAxes(SwapLastAxes(SplitAxis(part, 1, factor, wide)), 0);
                  }),
             factor, factor);
  x = Each(x, [&](Tensor part) { return SplitAxis(part, 0, rows, wide); }) *
      Roots(x.re, n / factor, factor, n);
  PLIANT_ASSIGN_OR_RETURN(
      x,
      Transform(node, Each(x, [](Tensor part) { return JoinAxes(SwapLastAxes(part), 0); }), wide));
  return Each(
      x, [&](Tensor part) { return JoinAxes(SwapLastAxes(SplitAxis(part, 0, rows, factor)), 1); });
}

// For rows of 2^stages elements, where only the call knows how many. Stage s of Stockham's
// algorithm combines the elements that lie half a row apart, and interleaves the results in runs of
// 2^s.
absl::StatusOr<Complex> Butterflies(const Node& node, Complex x, Expr stages) {
  Builder& builder = node.builder();
  const Expr half = shape::FloorDiv(x.re.dim(1), 2);
  const Complex roots =
      HalfTurns(Iota(builder, shape::Max(half, 1)), shape::Max(half, 1), x.re.dtype());
  const Tensor runs = PowersOfTwo(builder);
  const auto stage = [&](Expr number, const Tensors& parts) -> absl::StatusOr<Turn> {
    const Tensor run = Pick(runs, 0, number);
    const Tensor at = Iota(builder, x.re.dim(1));
    const Tensor run_start =
        Cast(Binary(MapKind::kShr, Cast(at, DType::kU64), 1), DType::kI64) & -run;
    const Tensor source = run_start | (at & (run - 1));
    const Tensor adds = Eq(at & run, 0);
    const Complex combined = Each({parts[0], parts[1]}, [&](Tensor part) {
      const Tensor far = Take(part, source + Scalar(builder, half), 1, Negative::kRefused);
      return Take(part, source, 1, Negative::kRefused) + Where(adds, far, -far);
    });
    const Complex next = combined * Each(roots, [&](Tensor part) {
                           return Take(part, Where(adds, 0, run_start), 0, Negative::kRefused);
                         });
    return Turn{{next.re, next.im}};
  };
  PLIANT_ASSIGN_OR_RETURN(
      const Turn last,
      Repeat(node, stages, {x.re, x.im ? x.im : Zeros(builder, x.re.dtype(), x.re.dims())}, stage));
  return Complex{last.carried[0], last.carried[1]};
}

// Bluestein's algorithm: a convolution with a chirp, through transforms of a power of 2.
absl::StatusOr<Complex> ByChirp(const Node& node, const Complex& x) {
  Builder& builder = node.builder();
  const Expr n = x.re.dim(1);
  const Expr stages = DoublingsToReach(builder, 2 * n - 1);
  const Expr size = SizeFrom(Take(PowersOfTwo(builder), Scalar(builder, stages), 0));
  const bool is_static = size.constant().value_or(INT64_MAX) <= kLongestStatic;
  const auto transform = [&](const Complex& rows) {
    return is_static ? Transform(node, rows, size) : Butterflies(node, rows, stages);
  };
  const Tensor at = Iota(builder, n);
  const Complex chirp = HalfTurns(
      Binary(MapKind::kRem, at * at, Scalar(builder, shape::Max(2 * n, 1))), n, x.re.dtype());
  const auto padded = [&](Tensor part) { return WithSize(part, part.rank() - 1, size); };
  const Tensor distances =
      Minimum(Iota(builder, size, 1, 2), Scalar(builder, size) - Iota(builder, size, 1, 2));
  PLIANT_ASSIGN_OR_RETURN(const Complex filter, transform(Each(Conjugate(chirp), [&](Tensor part) {
                            return Take(padded(part), distances, 0);
                          })));
  PLIANT_ASSIGN_OR_RETURN(const Complex signal, transform(Each(x * chirp, padded)));
  PLIANT_ASSIGN_OR_RETURN(const Complex back, transform(Conjugate(signal * filter)));
  const Tensor count = Scalar(builder, size, x.re.dtype());
  return Each(Conjugate(back), [&](Tensor part) { return WithSize(part, 1, n) / count; }) * chirp;
}

}  // namespace

absl::StatusOr<Complex> Transform(const Node& node, Complex rows, Expr bins) {
  rows = Each(rows, Refresh);
  const int64_t n = rows.re.dim(1).constant().value_or(INT64_MAX);
  bins = node.builder().Simplify(bins);
  if (n <= kLongestDirect) return Direct(rows, n, *bins.constant());
  int64_t factor = n <= kLongestStatic ? kLargestFactor : 1;
  while (n % factor != 0) --factor;
  PLIANT_ASSIGN_OR_RETURN(const Complex all,
                          factor > 1 ? Factored(node, rows, n, factor) : ByChirp(node, rows));
  return Each(all, [&](Tensor part) { return WithSize(part, 1, bins); });
}

}  // namespace pliant::onnx
