// The primitives whose results depend on many elements each.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "compiler/reference/primitives.h"

namespace pliant::reference {
namespace {

using ir::DType;
using ir::MapKind;
using ir::ReduceKind;

// A reduction in progress, as a double or a 64-bit integer.
class Accumulator {
 public:
  Accumulator(ReduceKind kind, DType dtype)
      : is_float_(ir::IsFloat(dtype)), is_signed_(ir::IsSignedInteger(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const int64_t greatest = ~uint64_t{0} >> (64 - 8 * ir::ByteSize(dtype) + (is_signed_ ? 1 : 0));
    switch (kind) {
      case ReduceKind::kSum:
        Start(MapKind::kAdd, 0, 0);
        break;
      case ReduceKind::kProduct:
        Start(MapKind::kMul, 1, 1);
        break;
      case ReduceKind::kMin:
        Start(MapKind::kMin, kInfinity, greatest);
        break;
      case ReduceKind::kMax:
        Start(MapKind::kMax, -kInfinity, is_signed_ ? ~greatest : 0);
        break;
    }
  }

  void Add(const Array& array, int64_t position) {
    if (is_float_) {
      float_ = ApplyToFloats(kind_, float_, array.FloatAt(position));
    } else {
      integer_ = ApplyToIntegers(kind_, is_signed_, integer_, array.IntegerAt(position));
    }
  }

  void Write(Array& array, int64_t position) const {
    is_float_ ? array.SetFloat(position, float_) : array.SetInteger(position, integer_);
  }

 private:
  void Start(MapKind kind, double float_identity, int64_t integer_identity) {
    kind_ = kind;
    float_ = float_identity;
    integer_ = integer_identity;
  }

  MapKind kind_ = MapKind::kAdd;
  bool is_float_;
  bool is_signed_;
  double float_ = 0;
  int64_t integer_ = 0;
};

bool SortsBefore(const Array& keys, int64_t a, int64_t b) {
  if (!ir::IsFloat(keys.dtype())) {
    return ApplyToIntegers(MapKind::kLt, ir::IsSignedInteger(keys.dtype()), keys.IntegerAt(a),
                           keys.IntegerAt(b)) != 0;
  }
  const double x = keys.FloatAt(a);
  const double y = keys.FloatAt(b);
  return x < y || (std::isnan(y) && !std::isnan(x));
}

// Fills `result`, whose matrices have `rows` rows. `lhs` and `rhs` give the element at a position.
template <typename Sum, typename Left, typename Right, typename Write>
void Multiply(int64_t rows, int64_t depth, Array& result, Left lhs, Right rhs, Write write) {
  const int64_t columns = result.dims().back();
  std::vector<Sum> matrix(depth * columns);
  for (int64_t row = 0, count = result.size() / columns; row < count; ++row) {
    if (row % rows == 0) {
      for (size_t i = 0; i < matrix.size(); ++i) matrix[i] = rhs(row / rows * matrix.size() + i);
    }
    std::vector<Sum> sums(columns);
    for (int64_t k = 0; k < depth; ++k) {
      const Sum factor = lhs(row * depth + k);
      for (int64_t j = 0; j < columns; ++j) sums[j] += factor * matrix[k * columns + j];
    }
    for (int64_t j = 0; j < columns; ++j) (result.*write)(row * columns + j, sums[j]);
  }
}

}  // namespace

Array Reduce(ReduceKind kind, const Array& input, llvm::ArrayRef<int64_t> axes) {
  Ints dims = input.dims();
  for (int64_t axis : axes) dims[axis] = 1;
  Ints strides = StridesOf(dims);
  for (int64_t axis : axes) strides[axis] = 0;

  Array result(input.dtype(), dims);
  std::vector<Accumulator> totals(result.size(), Accumulator(kind, input.dtype()));
  Ints index(dims.size(), 0);
  for (int64_t i = 0, count = input.size(); i < count; ++i, Advance(index, input.dims())) {
    totals[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})].Add(input,
                                                                                            i);
  }
  for (size_t i = 0; i < totals.size(); ++i) totals[i].Write(result, i);
  return result;
}

Array Scan(ReduceKind kind, const Array& input, int64_t axis) {
  Array result(input.dtype(), input.dims());
  const Lines lines(input.dims(), axis);
  for (int64_t line = 0; line < lines.count(); ++line) {
    Accumulator total(kind, input.dtype());
    for (int64_t step = 0; step < lines.length; ++step) {
      total.Add(input, lines.Position(line, step));
      total.Write(result, lines.Position(line, step));
    }
  }
  return result;
}

absl::StatusOr<Array> Matmul(const Array& lhs, const Array& rhs, DType dtype) {
  const llvm::ArrayRef<int64_t> left = lhs.dims();
  const llvm::ArrayRef<int64_t> right = rhs.dims();
  const int64_t rows = left[left.size() - 2];
  const int64_t depth = left.back();
  const int64_t columns = right.back();
  if (left.drop_back(2) != right.drop_back(2) || right[right.size() - 2] != depth) return Misfit();
  Ints dims = left;
  dims.back() = columns;
  Array result(dtype, dims);
  if (result.size() == 0) return result;

  if (ir::IsFloat(dtype)) {
    Multiply<double>(
        rows, depth, result, [&](int64_t i) { return lhs.FloatAt(i); },
        [&](int64_t i) { return rhs.FloatAt(i); }, &Array::SetFloat);
  } else {
    Multiply<uint64_t>(
        rows, depth, result, [&](int64_t i) { return lhs.IntegerAt(i); },
        [&](int64_t i) { return rhs.IntegerAt(i); }, &Array::SetInteger);
  }
  return result;
}

Array DequantizeBlocks(const Array& values, llvm::ArrayRef<Array> parameters, int64_t block,
                       int64_t zero_point) {
  const Array& scales = parameters.front();
  const int64_t blocks = scales.dims()[1];
  const int64_t width = scales.dims()[2];
  const int64_t columns = values.dims()[1];
  Array result(DType::kF32, values.dims());
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const int64_t column = i % columns;
    const int64_t at = (column / width * blocks + i / columns / block) * width + column % width;
    const int64_t zero = parameters.size() > 1 ? parameters[1].IntegerAt(at) : zero_point;
    result.SetFloat(i, (values.IntegerAt(i) - zero) * scales.FloatAt(at));
  }
  return result;
}

absl::StatusOr<Array> Scatter(const Array& input, const Array& positions, const Array& updates,
                              std::optional<ReduceKind> combine) {
  if (positions.dims() != llvm::ArrayRef(updates.dims()).take_front(positions.rank()).vec())
    return Misfit();
  Array result(input.dtype(), input.dims(), input.bytes().str());
  const int64_t width = input.element_bytes();
  for (int64_t i = 0; i < updates.size(); ++i) {
    const int64_t run = updates.size() / positions.size();
    const int64_t at = positions.IntegerAt(i / run) + i % run;
    if (at < 0 || at >= result.size()) return Misfit();
    if (combine) {
      Accumulator total(*combine, input.dtype());
      total.Add(result, at);
      total.Add(updates, i);
      total.Write(result, at);
    } else {
      std::copy_n(updates.bytes().begin() + i * width, width, result.mutable_data() + at * width);
    }
  }
  return result;
}

Array ArgSort(const Array& input, int64_t axis, bool descending) {
  Array result(DType::kI64, input.dims());
  const Lines lines(input.dims(), axis);
  for (int64_t line = 0; line < lines.count(); ++line) {
    Ints order(lines.length);
    std::iota(order.begin(), order.end(), 0);
    const auto before = [&](int64_t a, int64_t b) {
      if (descending) std::swap(a, b);
      return SortsBefore(input, lines.Position(line, a), lines.Position(line, b));
    };
    llvm::sort(order, [&](int64_t a, int64_t b) { return a < b ? !before(b, a) : before(a, b); });
    for (int64_t step = 0; step < lines.length; ++step) {
      result.SetInteger(lines.Position(line, step), order[step]);
    }
  }
  return result;
}

Array TruePositions(const Array& input) {
  Array result(DType::kI64, {input.size() - static_cast<int64_t>(input.bytes().count('\0'))});
  for (int64_t i = 0, found = 0; found < result.size(); ++i) {
    if (input.IntegerAt(i) != 0) result.SetInteger(found++, i);
  }
  return result;
}

}  // namespace pliant::reference
