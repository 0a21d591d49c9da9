// The work that a back end may offer without generated code.
//
// A call goes to Stream::CallLibrary with a Launch, which gives its buffers, its number of items
// and its scratch. proto/model.proto stores each call as a message with the same fields. An element
// type is given by its number in ONNX.
#ifndef PLIANT_RAL_LIBRARY_CALL_H_
#define PLIANT_RAL_LIBRARY_CALL_H_

#include <cstdint>
#include <optional>
#include <variant>

namespace pliant::ral {

// Sorts each line of an [outer, length, inner] array of keys, and writes the first `count`
// positions of its order. The sort is stable, and NaN is the greatest key. The buffers are the keys
// and the int64 positions. An item is a line, and needs 8 * length bytes of scratch.
struct ArgSort {
  int dtype = 0;
  int64_t length = 0;
  int64_t inner = 0;
  int64_t count = 0;
  bool descending = false;
};

// Writes the position of each true value. The buffers are the bools and the int64 positions, and
// the fields say how many there are of each. There is one item.
struct TruePositions {
  int64_t bools = 0;
  int64_t positions = 0;
};

// Copies the input, and then applies the updates in order. They come in equal runs, one for each
// position, and a run that would reach outside the result writes nothing. The buffers are the
// input, the int64 positions, the updates and the result, which may be the input. There is one
// item.
struct Scatter {
  // Bools and 16-bit floats can only be replaced. A NaN wins kMin and kMax.
  enum class Combine { kReplace, kSum, kProduct, kMin, kMax };

  int dtype = 0;
  int64_t elements = 0;  // Of the input, and of the result
  int64_t updates = 0;
  int64_t positions = 0;
  Combine combine = Combine::kReplace;
};

// Adds rows to each line of a cache. A line of the result has the input's rows up to the line's
// start, then the new rows up to `length`, and then zeros. A start past `held` counts as `held`.
// The buffers are the input, the int64 starts, the new rows and the result. If the result is the
// input, a line keeps its rows from `length` on. An item is a line.
struct Append {
  int64_t row_bytes = 0;
  int64_t lines_per_start = 0;
  int64_t input_rows = 0;  // These three count the rows of one line in each buffer.
  int64_t new_rows = 0;
  int64_t result_rows = 0;
  int64_t held = 0;  // How many of the input's rows are in use
  int64_t length = 0;
};

// Computes result[b] = lhs[b] x rhs[b] + bias with sums in f32, for each b below `batch`. The lhs
// is m by k, the rhs k by n, and the bias has n elements. Each size is positive and below 2^31.
// There is one item. It is offered only where Properties::has_matmul is set.
struct Matmul {
  struct Place {
    int64_t buffer = 0;  // A position among the launch's buffers
    int64_t offset = 0;  // In bytes
  };
  struct Matrix {
    Place place;
    int64_t leading = 0;       // The elements from one row, or one column, to the next
    int64_t batch_stride = 0;  // The elements from one matrix to the next
    bool column_major = false;
  };
  // What the library may round the operands to. It need not do so.
  enum class Rounding { kNone, kTf32, kF16, kBf16 };

  Matrix lhs, rhs;
  std::optional<Place> bias;
  Place result;  // It is dense and row-major.
  int64_t batch = 0, m = 0, n = 0, k = 0;
  Rounding rounding = Rounding::kNone;
  // Everything is stored as f32, unless these say that it has the 16-bit type of `rounding`. The
  // bias has the type of the result, which can be narrow only if the operands are.
  bool narrow_operands = false;
  bool narrow_result = false;
};

// A convolution of f32 images, [images, height, width, channels], without padding. It adds a bias,
// and clamps the sums. A matmul by weights is one whose images have one pixel each. The weights are
// a matrix in the layout PANELS_16, whose rows are [height's taps, width's taps, channels]. They
// and the bias must stay the same for as long as the device lasts. There is one item.
struct Layer {
  struct Axis {
    int64_t Windows() const { return (size - (taps - 1) * dilation - 1) / stride + 1; }

    int64_t size = 1;
    int64_t taps = 1, stride = 1, dilation = 1;
  };

  Matmul::Place input, weights;
  std::optional<Matmul::Place> bias;
  Matmul::Place result;  // It is dense, with `columns` for each window.
  int weights_dtype = 0;
  int64_t images = 0;
  Axis height, width;
  int64_t channels = 0;
  int64_t pixel_stride = 0;  // In elements
  int64_t columns = 0;
  float least = 0, most = 0;
};

using LibraryCall = std::variant<ArgSort, TruePositions, Scatter, Append, Matmul, Layer>;

template <typename... Calls>
bool IsOneOf([[maybe_unused]] const LibraryCall& call) {
  return (std::holds_alternative<Calls>(call) || ...);
}

}  // namespace pliant::ral

#endif  // PLIANT_RAL_LIBRARY_CALL_H_
