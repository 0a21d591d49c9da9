// Sequences and optionals inside a graph, as tensors.
#ifndef PLIANT_COMPILER_ONNX_EMIT_SEQUENCES_H_
#define PLIANT_COMPILER_ONNX_EMIT_SEQUENCES_H_

#include <optional>

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

// A sequence is known item by item, or is packed into two tensors, or both. An optional tensor is a
// sequence of none or one, and an optional sequence that is there is just that sequence.
struct Sequence {
  Expr length(Builder& builder) const {
    return items ? builder.Int(std::ssize(*items)) : table.dim(0);
  }
  // Of its first item. Absent if it has never had one.
  std::optional<int64_t> rank() const;

  DType dtype = DType::kF32;
  bool is_optional = false;
  std::optional<Tensors> items;

  // Each item is a strided view of the list `elements`. A row of the i64 `table` has its start,
  // then its dims, then its strides.
  Tensor elements;
  Tensor table;
  Dims dims;  // Those that all items are known to have. The others are null.
};

// The sequence whose items lie one after the other in the list `elements`. `shapes` has a row with
// the dims of each.
Sequence FromShapes(Tensor elements, Tensor shapes, Dims dims);

// Gives it the packed form, in which all items have `rank`.
absl::StatusOr<Sequence> Packed(const Node& node, Sequence sequence, int64_t rank);
// A sequence of the kind of `like` in these two tensors, of whose items nothing is known but the
// rank.
Sequence PackedLike(const Sequence& like, Tensor elements, Tensor table);

// The position is in range.
absl::StatusOr<Tensor> ItemAt(const Node& node, const Sequence& sequence, Expr position);
// Replaces `count` items from `position`, which are in range, by all of `others`.
absl::StatusOr<Value> Splice(const Node& node, Sequence sequence, Expr position, int64_t count,
                             Sequence others);

// A packed sequence of consecutive parts of `x`, with these i64 sizes on `axis`.
Sequence SplitPacked(Tensor x, int64_t axis, Tensor sizes, bool keeps_axis);
// Concatenates a packed sequence's items along `axis`, or stacks them on it.
Tensor JoinPacked(const Sequence& sequence, int64_t axis, bool stacks);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_EMIT_SEQUENCES_H_
