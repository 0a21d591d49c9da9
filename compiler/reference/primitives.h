// The primitives on arrays, for the interpreter. ir/ops.td says what each means.
//
// `dims` is the result's. Operands that do not fit it, or each other, are kInternal.
#ifndef PLIANT_COMPILER_REFERENCE_PRIMITIVES_H_
#define PLIANT_COMPILER_REFERENCE_PRIMITIVES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/reference/array.h"

namespace pliant::reference {

using Ints = std::vector<int64_t>;

// An array seen as [outer, length, inner] around one axis.
struct Lines {
  Lines(llvm::ArrayRef<int64_t> dims, int64_t axis)
      : outer(CountOf(dims.take_front(axis))),
        length(dims[axis]),
        inner(CountOf(dims.drop_front(axis + 1))) {}

  int64_t count() const { return length == 0 ? 0 : outer * inner; }
  int64_t Position(int64_t line, int64_t step) const {
    return (line / inner * length + step) * inner + line % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Row-major, in elements.
Ints StridesOf(llvm::ArrayRef<int64_t> dims);

// Steps `index` to the next position in row-major order.
void Advance(Ints& index, llvm::ArrayRef<int64_t> dims);

inline absl::Status Misfit() { return absl::InternalError("has dims that do not fit each other"); }

// movement.cc
Array Iota(const Ints& dims, int64_t axis);
Array Transpose(const Array& input, llvm::ArrayRef<int64_t> permutation);
absl::StatusOr<Array> Slice(const Array& input, const Ints& starts, const Ints& steps,
                            const Ints& dims);
absl::StatusOr<Array> SlidingWindows(const Array& input, int64_t axis, int64_t stride,
                                     int64_t dilation, const Ints& dims);
absl::StatusOr<Array> Pad(const Array& input, const Array& fill, const Ints& low, const Ints& dims);
absl::StatusOr<Array> Concat(llvm::ArrayRef<Array> inputs, int64_t axis, const Ints& dims);
absl::StatusOr<Array> Append(const Array& input, const Array& starts, const Array& rows,
                             int64_t axis, int64_t length, const Ints& dims);
absl::StatusOr<Array> Nibbles(const Array& input, ir::DType dtype, const Ints& dims);
absl::StatusOr<Array> Gather(const Array& input, llvm::ArrayRef<Array> indices,
                             llvm::ArrayRef<int64_t> sources, bool nonnegative, const Ints& dims);

// combine.cc
Array Reduce(ir::ReduceKind kind, const Array& input, llvm::ArrayRef<int64_t> axes);
Array Scan(ir::ReduceKind kind, const Array& input, int64_t axis);
absl::StatusOr<Array> Matmul(const Array& lhs, const Array& rhs, ir::DType dtype);
// The f32 matrix that a matmul's right operand stands for, given its scales and zero points.
Array DequantizeBlocks(const Array& values, llvm::ArrayRef<Array> parameters, int64_t block,
                       int64_t zero_point);
absl::StatusOr<Array> Scatter(const Array& input, const Array& positions, const Array& updates,
                              std::optional<ir::ReduceKind> combine);
Array ArgSort(const Array& input, int64_t axis, bool descending);
Array TruePositions(const Array& input);

// map.cc: a two-operand map of one pair of elements. An integer divisor is not zero.
double ApplyToFloats(ir::MapKind kind, double a, double b);
int64_t ApplyToIntegers(ir::MapKind kind, bool is_signed, int64_t a, int64_t b);

}  // namespace pliant::reference

#endif  // PLIANT_COMPILER_REFERENCE_PRIMITIVES_H_
