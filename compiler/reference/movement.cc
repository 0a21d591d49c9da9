// The primitives that only move elements.
#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "compiler/reference/interpreter.h"
#include "compiler/reference/primitives.h"

namespace pliant::reference {
namespace {

// The elements of an array at offset + index * strides.
struct Window {
  int64_t offset = 0;
  Ints strides;
};

struct Axis {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

// In square tiles, so that a transpose uses the whole of each cache line that it touches.
template <int64_t Width>
void CopyTiles(const char* from, char* to, Axis rows, Axis columns) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.size; top += kTile) {
    for (int64_t left = 0; left < columns.size; left += kTile) {
      const int64_t right = std::min(left + kTile, columns.size);
      for (int64_t i = top; i < std::min(top + kTile, rows.size); ++i) {
        for (int64_t j = left; j < right; ++j) {
          std::memcpy(to + (i * rows.to_stride + j * columns.to_stride) * Width,
                      from + (i * rows.from_stride + j * columns.from_stride) * Width, Width);
        }
      }
    }
  }
}

void CopyAxes(const char* from, char* to, int64_t width, llvm::ArrayRef<Axis> axes) {
  const Axis& last = axes.back();
  const bool contiguous = last.from_stride == 1 && last.to_stride == 1;
  if (contiguous && axes.size() == 1) {
    std::memcpy(to, from, last.size * width);
  } else if (!contiguous && axes.size() == 2) {
    const auto copy = width == 1   ? CopyTiles<1>
                      : width == 2 ? CopyTiles<2>
                      : width == 4 ? CopyTiles<4>
                                   : CopyTiles<8>;
    copy(from, to, axes[0], last);
  } else {
    for (int64_t i = 0; i < axes[0].size; ++i) {
      CopyAxes(from + i * axes[0].from_stride * width, to + i * axes[0].to_stride * width, width,
               axes.drop_front());
    }
  }
}

void Copy(const Array& from, const Window& source, Array& to, const Window& target,
          const Ints& dims) {
  if (CountOf(dims) == 0) return;
  std::vector<Axis> axes;
  for (size_t a = 0; a < dims.size(); ++a) {
    if (dims[a] != 1) axes.push_back({dims[a], source.strides[a], target.strides[a]});
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis());
  const int64_t width = from.element_bytes();
  CopyAxes(from.bytes().data() + source.offset * width, to.mutable_data() + target.offset * width,
           width, axes);
}

Window Whole(const Array& array) { return {0, StridesOf(array.dims())}; }

Array Extract(const Array& input, const Window& source, const Ints& dims) {
  Array result(input.dtype(), dims);
  Copy(input, source, result, Whole(result), dims);
  return result;
}

}  // namespace

Ints StridesOf(llvm::ArrayRef<int64_t> dims) {
  Ints strides;
  for (size_t a = 0; a < dims.size(); ++a) strides.push_back(CountOf(dims.drop_front(a + 1)));
  return strides;
}

void Advance(Ints& index, llvm::ArrayRef<int64_t> dims) {
  for (size_t a = dims.size(); a-- > 0;) {
    if (++index[a] < dims[a]) return;
    index[a] = 0;
  }
}

Array Iota(const Ints& dims, int64_t axis) {
  Array result(ir::DType::kI64, dims);
  const Lines lines(dims, axis);
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    result.SetInteger(i, i / lines.inner % lines.length);
  }
  return result;
}

absl::StatusOr<Array> EvaluateBroadcast(const Array& input, const Ints& dims) {
  if (input.dims() == dims) return input;
  if (input.rank() != dims.size()) return Misfit();
  Window source = Whole(input);
  for (size_t a = 0; a < dims.size(); ++a) {
    if (input.dims()[a] == dims[a]) continue;
    if (input.dims()[a] != 1) return Misfit();
    source.strides[a] = 0;
  }
  return Extract(input, source, dims);
}

Array Transpose(const Array& input, llvm::ArrayRef<int64_t> permutation) {
  const Ints strides = StridesOf(input.dims());
  Window source;
  Ints dims;
  for (int64_t axis : permutation) {
    dims.push_back(input.dims()[axis]);
    source.strides.push_back(strides[axis]);
  }
  return Extract(input, source, dims);
}

absl::StatusOr<Array> Slice(const Array& input, const Ints& starts, const Ints& steps,
                            const Ints& dims) {
  if (CountOf(dims) == 0) return Array(input.dtype(), dims);
  Window source = Whole(input);
  for (size_t a = 0; a < dims.size(); ++a) {
    const __int128 last = starts[a] + __int128{dims[a] - 1} * steps[a];
    const int64_t size = input.dims()[a];
    if (starts[a] < 0 || starts[a] >= size || last < 0 || last >= size) return Misfit();
    source.offset += starts[a] * source.strides[a];
    source.strides[a] *= dims[a] == 1 ? 0 : steps[a];
  }
  return Extract(input, source, dims);
}

absl::StatusOr<Array> SlidingWindows(const Array& input, int64_t axis, int64_t stride,
                                     int64_t dilation, const Ints& dims) {
  if (CountOf(dims) == 0) return Array(input.dtype(), dims);
  const __int128 last = __int128{dims[axis] - 1} * stride + __int128{dims[axis + 1] - 1} * dilation;
  if (stride < 1 || dilation < 1 || last >= input.dims()[axis]) return Misfit();
  Window source = Whole(input);
  const int64_t step = source.strides[axis];
  source.strides[axis] = dims[axis] == 1 ? 0 : step * stride;
  source.strides.insert(source.strides.begin() + axis + 1,
                        dims[axis + 1] == 1 ? 0 : step * dilation);
  return Extract(input, source, dims);
}

absl::StatusOr<Array> Pad(const Array& input, const Array& fill, const Ints& low,
                          const Ints& dims) {
  if (fill.size() != 1) return Misfit();
  Array result = Extract(fill, {0, Ints(dims.size(), 0)}, dims);
  Window source = Whole(input);
  Window target = Whole(result);
  Ints overlap;
  for (size_t a = 0; a < dims.size(); ++a) {
    if (low[a] >= dims[a] || low[a] <= -input.dims()[a]) return result;
    const int64_t begin = std::max<int64_t>(low[a], 0);
    overlap.push_back(std::min(low[a] + input.dims()[a], dims[a]) - begin);
    source.offset += (begin - low[a]) * source.strides[a];
    target.offset += begin * target.strides[a];
  }
  Copy(input, source, result, target, overlap);
  return result;
}

absl::StatusOr<Array> Concat(llvm::ArrayRef<Array> inputs, int64_t axis, const Ints& dims) {
  Array result(inputs[0].dtype(), dims);
  Window target = Whole(result);
  int64_t left = dims[axis];
  for (const Array& input : inputs) {
    Ints expected = dims;
    expected[axis] = input.dims()[axis];
    left -= expected[axis];
    if (input.dims() != expected || left < 0) return Misfit();
    Copy(input, Whole(input), result, target, expected);
    target.offset += expected[axis] * target.strides[axis];
  }
  if (left != 0) return Misfit();
  return result;
}

absl::StatusOr<Array> Append(const Array& input, const Array& starts, const Array& rows,
                             int64_t axis, int64_t length, const Ints& dims) {
  Array result(input.dtype(), dims);
  const int64_t width = input.element_bytes();
  Ints position(dims.size(), 0);
  for (int64_t i = 0, count = result.size(); i < count; ++i, Advance(position, dims)) {
    const int64_t start = starts.IntegerAt(starts.rank() == 0 ? 0 : position[0]);
    if (start < 0 || start > input.dims()[axis]) return Misfit();
    const Array& source = position[axis] < start ? input : rows;
    Ints from = position;
    if (position[axis] >= start) from[axis] -= start;
    if (position[axis] >= length || from[axis] >= source.dims()[axis]) continue;
    int64_t offset = 0;
    for (size_t a = 0; a < from.size(); ++a) offset = offset * source.dims()[a] + from[a];
    std::memcpy(result.mutable_data() + i * width, source.bytes().data() + offset * width, width);
  }
  return result;
}

absl::StatusOr<Array> Nibbles(const Array& input, ir::DType dtype, const Ints& dims) {
  const int64_t count = CountOf(dims);
  if (input.size() != (count + 1) / 2) return Misfit();
  Array result(dtype, dims);
  for (int64_t i = 0; i < count; ++i) result.SetInteger(i, input.IntegerAt(i / 2) >> (i % 2 * 4));
  return result;
}

absl::StatusOr<Array> Gather(const Array& input, llvm::ArrayRef<Array> indices,
                             llvm::ArrayRef<int64_t> sources, bool nonnegative, const Ints& dims) {
  for (const Array& index : indices) {
    if (index.dims() != dims) return Misfit();
  }
  Array result(input.dtype(), dims);
  const Ints strides = StridesOf(input.dims());
  const int64_t width = input.element_bytes();
  Ints position(dims.size(), 0);
  for (int64_t i = 0, count = result.size(); i < count; ++i, Advance(position, dims)) {
    int64_t offset = 0;
    const Array* next_index = indices.begin();
    for (size_t a = 0; a < sources.size(); ++a) {
      const int64_t size = input.dims()[a];
      const int64_t at = sources[a] < 0 ? (next_index++)->IntegerAt(i) : position[sources[a]];
      if (at < (nonnegative ? 0 : -size) || at >= size) {
        if (sources[a] >= 0) return Misfit();
        return absl::InvalidArgumentError(
            absl::StrCat("reads index ", at, ", which is outside its table of ", size, " rows"));
      }
      offset += (at < 0 ? at + size : at) * strides[a];
    }
    std::memcpy(result.mutable_data() + i * width, input.bytes().data() + offset * width, width);
  }
  return result;
}

}  // namespace pliant::reference
