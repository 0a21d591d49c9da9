// The sliding windows of convolutions and pools, over tensors whose channels come last.
#ifndef PLIANT_COMPILER_ONNX_OPS_IMAGES_WINDOWS_H_
#define PLIANT_COMPILER_ONNX_OPS_IMAGES_WINDOWS_H_

#include <cstdint>
#include <vector>

#include "compiler/onnx/graph/node.h"

namespace pliant::onnx {

inline constexpr int64_t kMostSpatialAxes = 6;

// Along one spatial axis, tap t of window w reads position w * stride + t * dilation - low.
struct Window {
  // From the first tap to the last.
  Expr span() const { return (taps - 1) * dilation + 1; }

  Expr taps;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr low;
  Expr high;
  // How far past `high` the last window may reach, as ceil_mode allows.
  int64_t overhang = 0;
  Expr count;
};
using Windows = std::vector<Window>;

// An attribute of `length` integers, none below `least`. If it is left out, all are `least`.
absl::StatusOr<std::vector<int64_t>> SpatialInts(const Node& node, const char* name, size_t length,
                                                 int64_t least);

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };
absl::StatusOr<AutoPad> AutoPadOf(const Node& node);

// What the attributes strides, dilations and pads say. Leaves `count` null.
absl::StatusOr<Windows> DeclaredWindows(const Node& node, llvm::ArrayRef<Expr> taps);

// Whether an axis must hold a whole window, or as for a pool may fall a little short.
enum class Fit { kWhole, kNearly };
// The same over the node's first input, with auto_pad and ceil_mode. Requires that they fit.
absl::StatusOr<Windows> PlacedWindows(const Node& node, llvm::ArrayRef<Expr> taps,
                                      Fit fit = Fit::kWhole);

// Between [N, C, spatial...] and [N, spatial..., C].
Tensor ChannelsLast(Tensor x);
Tensor ChannelsFirst(Tensor x);

// Imports a node whose first input and result have their channels last, by a function that has them
// first.
Result ImportWithChannelsLast(const Node& node, Result (*import)(const Node&));

// For an op with the attribute `channels_last`.
template <Result (*kImport)(const Node&)>
Result InEitherLayout(const Node& node) {
  return node.Flag("channels_last") ? ImportWithChannelsLast(node, kImport) : kImport(node);
}

// Turns [N, spatial..., C] into a view [N, count 1, taps 1, count 2, taps 2, ..., C].
Tensor Slide(Tensor x, const Windows& windows, double fill);

// The opposite: adds each element of such a tensor to the position that it stands for. The spatial
// axes of the result are just long enough for the windows, and include their padding.
Tensor OverlapAdd(Tensor patches, const Windows& windows);
// The axes of such a view that run over taps.
Axes TapAxes(const Windows& windows);

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_OPS_IMAGES_WINDOWS_H_
