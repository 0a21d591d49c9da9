#include "compiler/onnx/emit/sequences.h"

namespace pliant::onnx {
namespace {

Tensor Column(Tensor table, int64_t column) { return Pick(table, 1, column); }

Tensor SumsBefore(Tensor sizes) { return Scan(ReduceKind::kSum, sizes, 0) - sizes; }

// Each column is a list with an element for each item, or one for all.
Tensor TableOf(Tensor starts, const Tensors& dims, const Tensors& strides) {
  Tensors columns = {starts};
  for (Tensor column : llvm::concat<const Tensor>(dims, strides))
    columns.push_back(BroadcastTo(column, starts.dims()));
  return Stack(columns, 1);
}

// For each of `total` positions, the number of the part that it lies in, given where the parts end.
Tensor PartNumbers(Tensor ends, Expr total) {
  Builder& builder = ends.builder();
  const Tensor ones = BroadcastTo(Scalar(builder, 1), ends.dims());
  const Tensor marks =
      Scatter(Zeros(builder, DType::kI64, total + 1), ends, ones, ReduceKind::kSum);
  return Scan(ReduceKind::kSum, WithSize(marks, 0, total), 0);
}

// The dims that `a` and `b` agree on.
Dims CommonDims(Dims a, llvm::ArrayRef<Expr> b) {
  for (auto [own, other] : llvm::zip_equal(a, b)) own = own == other ? own : Expr();
  return a;
}

}  // namespace

Value::Value(Sequence items) : sequence(std::make_shared<const Sequence>(std::move(items))) {}

std::optional<int64_t> Sequence::rank() const {
  if (table) return std::ssize(dims);
  return items->empty() ? std::nullopt : std::optional(items->front().rank());
}

Sequence FromShapes(Tensor elements, Tensor shapes, Dims dims) {
  Builder& builder = elements.builder();
  Tensors sizes(dims.size());
  Tensors strides(dims.size());
  Tensor count = BroadcastTo(Scalar(builder, 1), shapes.dim(0));
  for (int64_t axis = std::ssize(dims) - 1; axis >= 0; --axis) {
    sizes[axis] = Column(shapes, axis);
    strides[axis] = std::exchange(count, count * sizes[axis]);
  }
  return {.dtype = elements.dtype(),
          .elements = elements,
          .table = TableOf(SumsBefore(count), sizes, strides),
          .dims = std::move(dims)};
}

absl::StatusOr<Sequence> Packed(const Node& node, Sequence sequence, int64_t rank) {
  if (sequence.table) {
    if (sequence.rank() == rank) return sequence;
    return node.Error("mixes sequences whose tensors have the ranks ", *sequence.rank(), " and ",
                      rank);
  }
  Builder& builder = node.builder();
  Tensors elements = {Zeros(builder, sequence.dtype, builder.Int(0))};
  Tensors shapes = {Zeros(builder, DType::kI64, builder.Ints({0, rank}))};
  Dims dims = sequence.items->empty() ? Dims(rank) : sequence.items->front().dims().vec();
  for (Tensor item : *sequence.items) {
    if (item.rank() != rank) {
      return node.Error(
          "has tensors of the ranks ", rank, " and ", item.rank(),
          " in a sequence that changes or is indexed at run time, where they must have one rank");
    }
    elements.push_back(Flatten(item));
    shapes.push_back(builder.Literal(DType::kI64, {1, rank}, builder.Simplify(item.dims())));
    dims = CommonDims(dims, item.dims());
  }
  Sequence packed = FromShapes(Concat(elements, 0), Concat(shapes, 0), dims);
  packed.is_optional = sequence.is_optional;
  packed.items = std::move(sequence.items);
  return packed;
}

Sequence PackedLike(const Sequence& like, Tensor elements, Tensor table) {
  return {.dtype = like.dtype,
          .is_optional = like.is_optional,
          .elements = elements,
          .table = table,
          .dims = Dims(like.dims.size())};
}

absl::StatusOr<Tensor> ItemAt(const Node& node, const Sequence& sequence, Expr position) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(builder.status());
  position = builder.Simplify(position);
  if (sequence.items && position.constant()) return (*sequence.items)[*position.constant()];
  const int64_t rank = sequence.rank().value_or(0);
  PLIANT_ASSIGN_OR_RETURN(const Sequence packed, Packed(node, sequence, rank));
  const Tensor row = Pick(packed.table, 0, position);
  Dims dims = packed.dims;
  for (auto [axis, dim] : llvm::enumerate(dims)) dim = dim ? dim : SizeFrom(Pick(row, 0, 1 + axis));
  Tensor index = Pick(row, 0, 0);
  for (int64_t axis = 0; axis < rank; ++axis)
    index = index + Iota(builder, dims[axis], axis, rank) * Pick(row, 0, 1 + rank + axis);
  return Take(packed.elements, index, 0, Negative::kRefused);
}

absl::StatusOr<Value> Splice(const Node& node, Sequence sequence, Expr position, int64_t count,
                             Sequence others) {
  Builder& builder = node.builder();
  PLIANT_RETURN_IF_ERROR(builder.status());
  position = builder.Simplify(position);
  if (sequence.items && others.items && position.constant()) {
    Tensors items = *sequence.items;
    const auto at = items.begin() + *position.constant();
    items.insert(items.erase(at, at + count), others.items->begin(), others.items->end());
    return Sequence{.dtype = sequence.dtype, .items = std::move(items)};
  }
  const int64_t rank = sequence.rank().value_or(others.rank().value_or(0));
  const Expr length = sequence.length(builder);
  PLIANT_ASSIGN_OR_RETURN(sequence, Packed(node, sequence, rank));
  PLIANT_ASSIGN_OR_RETURN(others, Packed(node, others, rank));
  const Tensor is_start = Eq(Iota(builder, sequence.table.dim(1)), 0);
  const Tensor rows = others.table + Where(is_start, Scalar(builder, sequence.elements.dim(0)), 0);
  Sequence spliced =
      PackedLike(sequence, Concat({sequence.elements, others.elements}, 0),
                 Concat({Slice(sequence.table, 0, 0, position), rows,
                         Slice(sequence.table, 0, position + count, length - position - count)},
                        0));
  spliced.dims = CommonDims(length.Is(0) ? others.dims : sequence.dims,
                            rows.dim(0).Is(0) ? sequence.dims : others.dims);
  return spliced;
}

Sequence SplitPacked(Tensor x, int64_t axis, Tensor sizes, bool keeps_axis) {
  Builder& builder = x.builder();
  const auto stride = [&](int64_t of) {
    return Scalar(builder, Product(builder, x.dims().drop_front(of + 1)));
  };
  Sequence parts = {.dtype = x.dtype(), .elements = Flatten(x)};
  Tensors dims;
  Tensors strides;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i == axis && !keeps_axis) continue;
    parts.dims.push_back(i == axis ? Expr() : x.dim(i));
    dims.push_back(i == axis ? sizes : Scalar(builder, x.dim(i)));
    strides.push_back(stride(i));
  }
  parts.table = TableOf(SumsBefore(sizes) * stride(axis), dims, strides);
  return parts;
}

Tensor JoinPacked(const Sequence& sequence, int64_t axis, bool stacks) {
  Builder& builder = sequence.table.builder();
  const Tensor table = sequence.table;
  const int64_t rank = std::ssize(sequence.dims);
  Dims dims = sequence.dims;
  for (int64_t i = 0; i < rank; ++i) {
    if (dims[i] || (i == axis && !stacks)) continue;
    const Expr least = SizeFrom(Reduce(ReduceKind::kMin, Column(table, 1 + i), {0}));
    dims[i] = SizeFrom(Reduce(ReduceKind::kMax, Column(table, 1 + i), {0}));
    builder.RequireEqual(
        least, dims[i],
        "cannot join tensors with sizes {0} and {1} on axis {2}; they must be equal",
        builder.Int(i));
  }
  // For each position on `axis`: its item's row of the table, and the start of what it reads there.
  Tensor rows = table;
  Tensor starts = Column(table, 0);
  if (!stacks) {
    const Tensor sizes = Column(table, 1 + axis);
    const Expr total = SizeFrom(Reduce(ReduceKind::kSum, sizes, {0}));
    const Tensor items = PartNumbers(Scan(ReduceKind::kSum, sizes, 0), total);
    rows = Take(table, items, 0);
    starts = Column(rows, 0) + (Iota(builder, total) - Take(SumsBefore(sizes), items, 0)) *
                                   Column(rows, 1 + rank + axis);
  }
  const int64_t result_rank = rank + (stacks ? 1 : 0);
  Tensor index = AppendAxes(starts, result_rank - 1 - axis);
  for (int64_t i = 0; i < rank; ++i) {
    if (i == axis && !stacks) continue;
    const Tensor stride = AppendAxes(Column(rows, 1 + rank + i), result_rank - 1 - axis);
    index = index + Iota(builder, dims[i], stacks && i >= axis ? i + 1 : i, result_rank) * stride;
  }
  return Take(sequence.elements, index, 0, Negative::kRefused);
}

}  // namespace pliant::onnx
