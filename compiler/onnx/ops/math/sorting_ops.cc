// Ops that order elements, or count equal ones.
#include <algorithm>

#include "compiler/onnx/emit/control_flow.h"
#include "compiler/onnx/graph/op_table.h"
#include "ir/data.h"

namespace pliant::onnx {
namespace {

// The result is sorted even where `sorted` leaves the order open.
Result ImportTopK(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis", -1), x.rank()));
  PLIANT_ASSIGN_OR_RETURN(const Dims k,
                          node.input(1) ? node.List(1, 1) : Dims{builder.Int(node.Int("k"))});
  for (Expr fits : {shape::LessEqual(0, k[0]), shape::LessEqual(k[0], x.dim(axis))}) {
    builder.Require(fits, "cannot take k = {0} of {1} elements", {k[0], x.dim(axis)});
  }
  const bool largest = node.Flag("largest", true);
  const Tensor indices = largest && k[0].Is(1) ? ArgExtreme(ReduceKind::kMax, x, axis)
                                               : ArgSort(x, axis, largest, k[0]);
  return Tensors{GatherAlong(x, indices, axis), indices};
}

// The order of the rows of a matrix, by stable sorts from its last column to its first.
absl::StatusOr<Tensor> SortRows(const Node& node, Tensor rows) {
  if (rows.dim(1).Is(1)) return ArgSort(Flatten(rows), 0);
  const auto by_column = [&](Expr step, const Tensors& order) -> absl::StatusOr<Turn> {
    const Tensor keys = Take(Pick(rows, 1, rows.dim(1) - 1 - step), order[0], 0);
    return Turn{{Take(order[0], ArgSort(keys, 0), 0)}};
  };
  PLIANT_ASSIGN_OR_RETURN(
      const Turn last, Repeat(node, rows.dim(1), {Iota(node.builder(), rows.dim(0))}, by_column));
  return last.carried[0];
}

// Puts element i of `values` at `places[i]`, which is a permutation.
Tensor Permuted(Tensor values, Tensor places) {
  return Scatter(Zeros(values.builder(), values.dtype(), values.dims()), places, values);
}

// The unique items, the position of each one's first occurrence, the number of each item, and the
// counts.
absl::StatusOr<Tensors> Unique(const Node& node, Tensor x, int64_t axis, bool sorted) {
  Builder& builder = node.builder();
  const Expr count = x.dim(axis);
  Tensor rows = MoveAxis(ir::IsNibble(x.dtype()) ? Cast(x, DType::kI8) : x, axis, 0);
  rows = Reshape(rows, {count, Product(builder, rows.dims().drop_front())});
  PLIANT_ASSIGN_OR_RETURN(const Tensor order, SortRows(node, rows));
  const Tensor places = Iota(builder, count);
  rows = Take(rows, order, 0);
  const Tensor before = Take(rows, Maximum(places - 1, 0), 0);
  const Tensor differs = ~Eq(rows, before) & (Eq(rows, rows) | Eq(before, before));
  const Tensor is_first =
      Eq(places, 0) |
      Cast(ReduceAway(ReduceKind::kMax, Cast(differs, DType::kU8), {1}), DType::kBool);
  const Tensor starts = TruePositions(is_first);
  Tensor firsts = Take(order, starts, 0);
  Tensor numbers = Permuted(Scan(ReduceKind::kSum, Cast(is_first, DType::kI64), 0) - 1, order);
  Tensor counts = Pad(starts, Scalar(builder, count), builder.Int(-1), starts.dims()) - starts;
  if (!sorted) {
    const Tensor by_position = ArgSort(firsts, 0);
    firsts = Take(firsts, by_position, 0);
    counts = Take(counts, by_position, 0);
    numbers = Take(Permuted(Iota(builder, starts.dim(0)), by_position), numbers, 0);
  }
  return Tensors{Take(x, firsts, axis), firsts, numbers, counts};
}

Result ImportUnique(const Node& node) {
  const Tensor x = node.Has("axis") ? node.input(0) : Flatten(node.input(0));
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis, node.Axis(node.Int("axis"), x.rank()));
  return Unique(node, x, axis, node.Flag("sorted", true));
}

Result ImportUnsortedUnique(const Node& node) {
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1, 1));
  PLIANT_ASSIGN_OR_RETURN(const Tensors results, Unique(node, node.input(0), 0, /*sorted=*/false));
  return Tensors{results[0], results[2], results[3]};
}

Tensor IntegerList(Builder& builder, llvm::ArrayRef<int64_t> values) {
  return List(builder, ir::IntegerData(builder.context(), DType::kI64, values));
}

// How often each row of `grams` occurs in each row of `tokens`, with up to `skips` between its
// items.
Tensor CountGrams(Tensor tokens, Tensor grams, int64_t skips) {
  // The comparisons are [rows, gaps, positions, items, grams].
  Builder& builder = tokens.builder();
  const Expr length = tokens.dim(1);
  const Expr gaps = grams.dim(1).Is(1) ? builder.Int(1) : shape::Min(length, skips) + 1;
  const Tensor at = Iota(builder, length, 1, 4) +
                    (Iota(builder, gaps, 0, 4) + 1) * Iota(builder, grams.dim(1), 2, 4);
  const Tensor inside = Minimum(at, Scalar(builder, length - 1));
  const Tensor matches = Eq(at, inside) & Eq(Take(tokens, inside, 1), SwapLastAxes(grams));
  return ReduceAway(ReduceKind::kSum, ReduceAway(ReduceKind::kMin, Cast(matches, DType::kF32), {3}),
                    {1, 2});
}

Result ImportTfIdfVectorizer(const Node& node) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(node.ExpectRank(0, 1, 2));
  PLIANT_ASSIGN_OR_RETURN(const std::string mode, node.Choice("mode", {"TF", "IDF", "TFIDF"}));
  const Tensor x = node.input(0);
  const Tensor tokens = Cast(x.rank() == 1 ? InsertAxis(x, 0) : x, DType::kI64);
  const std::vector<int64_t> pool = node.Ints("pool_int64s");
  const std::vector<int64_t> places = node.Ints("ngram_indexes");
  std::vector<int64_t> starts = node.Ints("ngram_counts");
  starts.push_back(std::ssize(pool));
  const auto misfit = [&] {
    return node.Error("has a pool, counts, indexes and weights that do not fit each other");
  };
  if (places.empty() || std::ranges::min(places) < 0 || std::ranges::max(places) >= INT32_MAX ||
      starts[0] != 0 || !llvm::is_sorted(starts) || node.Int("max_skip_count") < 0)
    return misfit();
  Tensors parts = {Zeros(builder, DType::kF32, {tokens.dim(0), builder.Int(0)})};
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const Expr count = builder.Int((starts[n] - starts[n - 1]) / n);
    const Tensor grams = Reshape(
        IntegerList(builder, llvm::ArrayRef(pool).slice(starts[n - 1], *count.constant() * n)),
        {count, builder.Int(n)});
    const bool counted = n >= node.Int("min_gram_length") && n <= node.Int("max_gram_length");
    parts.push_back(counted ? CountGrams(tokens, grams, node.Int("max_skip_count"))
                            : Zeros(builder, DType::kF32, {tokens.dim(0), count}));
  }
  const Tensor counts = Concat(parts, 1);
  const Expr width = builder.Int(std::ranges::max(places) + 1);
  if (!counts.dim(1).Is(std::ssize(places))) return misfit();
  const Tensor positions =
      Iota(builder, tokens.dim(0), 0, 2) * Scalar(builder, width) + IntegerList(builder, places);
  Tensor y = Scatter(Zeros(builder, DType::kF32, {tokens.dim(0), width}), positions, counts,
                     ReduceKind::kSum);
  if (mode == "IDF") y = Minimum(y, 1);
  if (mode != "TF" && node.Has("weights"))
    y = y * WithSize(List(builder, DType::kF32, node.Floats("weights")), 0, width);
  return x.rank() == 1 ? DropAxes(y, {0}) : y;
}

}  // namespace

constexpr Rules kSortingRules = {
    {"TfIdfVectorizer", 9, "i",
     "max_gram_length:i! max_skip_count:i! min_gram_length:i! mode:s! ngram_counts:I! "
     "ngram_indexes:I! pool_int64s:I! weights:F",
     ImportTfIdfVectorizer},
    {"TopK", 1, "N", "axis:i k:i!", ImportTopK, 2},
    {"TopK", 10, "Ni", "axis:i largest:b@11 sorted:b@11", ImportTopK, 2},
    {"Unique", 11, "A", "axis:i sorted:b", ImportUnique, 4},
    {"com.microsoft.Unique", 1, "A", "", ImportUnsortedUnique, 3},
};

}  // namespace pliant::onnx
