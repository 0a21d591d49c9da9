#include "ral/xnnpack/layers.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cfloat>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ral/cpu/fork_safety.h"
#include "ral/cpu/memory.h"
#include "ral/xnnpack/api.h"
#include "shape_analysis/status.h"

namespace pliant::ral::xnnpack {
namespace {

// ONNX's numbers
constexpr int kFloat = 1;
constexpr int kHalf = 10;
constexpr int kBrainFloat = 16;
constexpr int64_t kPanelWidth = 16;

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t DepthOf(const Layer& layer) {
  return layer.height.taps * layer.width.taps * layer.channels;
}

int64_t PixelsOf(const Layer& layer) { return layer.images * layer.height.size * layer.width.size; }

bool HasWindows(const Layer& layer) {
  return std::max({layer.height.taps, layer.width.taps, layer.height.stride, layer.width.stride}) >
         1;
}

absl::Status CheckFields(const Layer& layer, const Launch& launch) {
  const auto is_size = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
  const auto is_axis = [&](const Layer::Axis& axis) {
    return std::ranges::all_of(
               std::initializer_list{axis.size, axis.taps, axis.stride, axis.dilation}, is_size) &&
           (axis.taps - 1) * axis.dilation < axis.size;
  };
  const int64_t last = std::max({layer.input.buffer, layer.weights.buffer,
                                 layer.bias.value_or(layer.input).buffer, layer.result.buffer});
  if (last < std::ssize(launch.buffers) && layer.images > 0 && is_axis(layer.height) &&
      is_axis(layer.width) && is_size(layer.channels) && is_size(layer.columns) &&
      layer.channels <= layer.pixel_stride && layer.least < layer.most &&
      (layer.weights_dtype == kFloat || layer.weights_dtype == kHalf ||
       layer.weights_dtype == kBrainFloat)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "a layer takes its buffers, float weights, and sizes that fit each other");
}

float* At(const Launch& launch, const Matmul::Place& place) {
  return reinterpret_cast<float*>(static_cast<std::byte*>(launch.buffers[place.buffer]) +
                                  place.offset);
}

// Reads one column of a matrix in the layout PANELS_16.
void ReadColumn(const void* panels, int dtype, int64_t depth, int64_t column, float* to) {
  const int64_t group = dtype == kBrainFloat ? 2 : 1;
  const int64_t groups = group == 1 ? depth : CeilDiv(depth, 16 * group) * 16;
  for (int64_t row = 0; row < depth; ++row) {
    const int64_t at =
        ((column / kPanelWidth * groups + row / group) * kPanelWidth + column % kPanelWidth) *
            group +
        row % group;
    to[row] = dtype == kFloat ? static_cast<const float*>(panels)[at]
              : dtype == kHalf
                  ? static_cast<float>(static_cast<const _Float16*>(panels)[at])
                  : std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(panels)[at]} << 16);
  }
}

// The greatest magnitude. XNNPACK takes a denormal as 0, so one gives infinity, as NaN does.
float Magnitude(const float* elements, int64_t count) {
  constexpr int32_t kInfinity = 0x7F800000;
  constexpr int32_t kLeastNormal = 0x00800000;
  int32_t greatest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int32_t size = std::bit_cast<int32_t>(elements[i]) & INT32_MAX;
    greatest = std::max(greatest, size != 0 && size < kLeastNormal ? kInfinity : size);
  }
  return std::bit_cast<float>(std::min(greatest, kInfinity));
}

absl::Status Check(const gpu::Symbol& function, int result) {
  if (result == 0) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(function.name, " returned ", result));
}

}  // namespace

class Layers::Packed {
 public:
  explicit Packed(const Api& api) : api_(api) {}
  Packed(const Packed&) = delete;
  ~Packed() {
    for (const Slice& slice : slices_) api_.xnn_delete_operator(slice.op);
  }

  absl::Status Run(const Layer& layer, const Launch& launch, int threads, Runner run) {
    // An operator holds the addresses and the sizes of one call.
    if (is_busy_.exchange(true)) return absl::UnimplementedError("another call is using the layer");
    const absl::Cleanup release = [&] { is_busy_ = false; };
    if (!packing_) packing_ = Pack(layer, launch, threads);
    PLIANT_RETURN_IF_ERROR(*packing_);

    const float* input = At(launch, layer.input);
    const int64_t elements = (PixelsOf(layer) - 1) * layer.pixel_stride + layer.channels;
    // Its clamp would turn NaN into a number, so no sum may overflow either.
    if (!(static_cast<double>(Magnitude(input, elements)) * gain_ + greatest_bias_ < FLT_MAX / 2))
      return absl::UnimplementedError("XNNPACK keeps neither NaN nor denormals");
    constexpr uintptr_t kPage = 4096;
    std::unique_ptr<Buffer> copy;
    if (-reinterpret_cast<uintptr_t>(input + elements) % kPage < kExtraBytes) {
      PLIANT_ASSIGN_OR_RETURN(
          copy, cpu::AllocateHostMemory(elements * sizeof(float) + kExtraBytes, cpu::Guard::kNone));
      input =
          static_cast<const float*>(std::memcpy(copy->address(), input, elements * sizeof(float)));
    }
    for (const Slice& slice : slices_)
      PLIANT_RETURN_IF_ERROR(Bind(slice.op, layer, input, At(launch, layer.result) + slice.first));
    void* const self = this;
    const int64_t windows = layer.images * layer.height.Windows() * layer.width.Windows();
    return run(RunSlices, nullptr,
               {.buffers = {&self, 1},
                .work = std::ssize(slices_),
                .item_cost = windows * DepthOf(layer) *
                             CeilDiv(layer.columns, kPanelWidth * std::ssize(slices_)),
                .stop = launch.stop});
  }

 private:
  struct Slice {
    Operator op = nullptr;
    int64_t first = 0;  // Column
  };

  static int32_t RunSlices(void* const* buffers, const int64_t* /*scalars*/, int64_t begin,
                           int64_t end, void* /*scratch*/, PliantFault* /*fault*/) {
    const auto& self = *static_cast<const Packed*>(buffers[0]);
    // It fails only for an operator that has not been set up.
    for (int64_t i = begin; i < end; ++i)
      PLIANT_CHECK(self.api_.xnn_run_operator(self.slices_[i].op, nullptr) == 0);
    return 0;
  }

  absl::Status Pack(const Layer& layer, const Launch& launch, int threads) {
    const int64_t depth = DepthOf(layer);
    const int64_t width = CeilDiv(layer.columns, kPanelWidth * threads) * kPanelWidth;
    const float* bias = layer.bias ? At(launch, *layer.bias) : nullptr;
    if (bias != nullptr) greatest_bias_ = Magnitude(bias, layer.columns);
    PLIANT_ASSIGN_OR_RETURN(
        const auto memory,
        cpu::AllocateHostMemory(width * depth * sizeof(float), cpu::Guard::kNone));
    auto* const weights = reinterpret_cast<float*>(memory->address());
    for (int64_t first = 0; first < layer.columns; first += width) {
      const int64_t columns = std::min(width, layer.columns - first);
      for (int64_t j = 0; j < columns; ++j)
        ReadColumn(At(launch, layer.weights), layer.weights_dtype, depth, first + j,
                   weights + j * depth);
      gain_ = std::max(gain_, static_cast<double>(Magnitude(weights, columns * depth)) * depth);
      PLIANT_ASSIGN_OR_RETURN(
          Operator op, Create(layer, columns, weights, bias == nullptr ? nullptr : bias + first));
      slices_.push_back({op, first});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Operator> Create(const Layer& layer, int64_t columns, const float* weights,
                                  const float* bias) const {
    Operator op = nullptr;
    const auto create = [&](const auto& function, auto... shape) {
      return Check(function,
                   function(shape..., layer.channels, columns, layer.pixel_stride, layer.columns,
                            weights, bias, layer.least, layer.most, /*flags=*/0, &op));
    };
    const Layer::Axis& y = layer.height;
    const Layer::Axis& x = layer.width;
    PLIANT_RETURN_IF_ERROR(HasWindows(layer) ? create(api_.xnn_create_convolution2d_nhwc_f32, 0, 0,
                                                      0, 0, y.taps, x.taps, y.stride, x.stride,
                                                      y.dilation, x.dilation, /*groups=*/1)
                                             : create(api_.xnn_create_fully_connected_nc_f32));
    return op;
  }

  absl::Status Bind(Operator op, const Layer& layer, const float* input, float* result) const {
    const auto bind = [&](const auto& function, auto... sizes) {
      return Check(function, function(op, sizes..., input, result, nullptr));
    };
    return HasWindows(layer) ? bind(api_.xnn_setup_convolution2d_nhwc_f32, layer.images,
                                    layer.height.size, layer.width.size)
                             : bind(api_.xnn_setup_fully_connected_nc_f32, PixelsOf(layer));
  }

  const Api& api_;
  std::atomic<bool> is_busy_ = false;
  std::optional<absl::Status> packing_;  // How that went, once it has been tried
  std::vector<Slice> slices_;
  double gain_ = 0;  // No sum of products exceeds the greatest input times this.
  double greatest_bias_ = 0;
};

Layers::Layers() : mutex_(cpu::PickForkSafeMutex()) {}
Layers::~Layers() = default;

absl::Status Layers::Run(const Layer& layer, const Launch& launch, int threads, Runner run) {
  PLIANT_RETURN_IF_ERROR(CheckFields(layer, launch));
  PLIANT_ASSIGN_OR_RETURN(const Api* api, Api::Open());
  const std::vector<int64_t> key = {
      std::bit_cast<int64_t>(At(launch, layer.weights)),
      layer.bias ? std::bit_cast<int64_t>(At(launch, *layer.bias)) : 0,
      layer.weights_dtype,
      layer.height.taps,
      layer.height.stride,
      layer.height.dilation,
      layer.width.taps,
      layer.width.stride,
      layer.width.dilation,
      layer.channels,
      layer.pixel_stride,
      layer.columns,
      std::bit_cast<int32_t>(layer.least),
      std::bit_cast<int32_t>(layer.most)};
  std::unique_lock lock(mutex_);
  std::unique_ptr<Packed>& packed = packed_[key];
  if (packed == nullptr) packed = std::make_unique<Packed>(*api);
  lock.unlock();
  return packed->Run(layer, launch, threads, run);
}

}  // namespace pliant::ral::xnnpack
