#include "runtime/plan/library_call.h"

#include <algorithm>

#include "proto/model.pb.h"

namespace pliant::runtime {
namespace {

static_assert(static_cast<int>(ral::Scatter::Combine::kMax) == proto::ScatterCall::Combine_MAX);
static_assert(static_cast<int>(ral::Matmul::Rounding::kBf16) == proto::MatmulCall::Rounding_MAX);

using Values = absl::FunctionRef<int64_t(ExprId)>;

ral::Matmul::Place ResolvePlace(const proto::MatmulCall::Place& source, Values value) {
  return {source.buffer(), value(source.offset())};
}

ral::Layer ResolveLayer(const proto::LayerCall& call, Values value) {
  const auto axis = [&](const proto::LayerCall::Axis& source) {
    return ral::Layer::Axis{value(source.size()), source.taps(), source.stride(),
                            source.dilation()};
  };
  return {.input = ResolvePlace(call.input(), value),
          .weights = ResolvePlace(call.weights(), value),
          .bias = call.has_bias() ? std::optional(ResolvePlace(call.bias(), value)) : std::nullopt,
          .result = ResolvePlace(call.result(), value),
          .weights_dtype = call.weights_dtype(),
          .images = value(call.images()),
          .height = axis(call.height()),
          .width = axis(call.width()),
          .channels = call.channels(),
          .pixel_stride = call.pixel_stride(),
          .columns = call.columns(),
          .least = call.least(),
          .most = call.most()};
}

ral::Matmul ResolveMatmul(const proto::MatmulCall& call, Values value) {
  const auto place = [&](const proto::MatmulCall::Place& source) {
    return ResolvePlace(source, value);
  };
  const auto matrix = [&](const proto::MatmulCall::Matrix& source) {
    return ral::Matmul::Matrix{place(source.place()), value(source.leading()),
                               value(source.batch_stride()), source.column_major()};
  };
  return {.lhs = matrix(call.lhs()),
          .rhs = matrix(call.rhs()),
          .bias = call.has_bias() ? std::optional(place(call.bias())) : std::nullopt,
          .result = place(call.result()),
          .batch = value(call.batch()),
          .m = value(call.m()),
          .n = value(call.n()),
          .k = value(call.k()),
          .rounding = static_cast<ral::Matmul::Rounding>(call.rounding()),
          .narrow_operands = call.narrow_operands(),
          .narrow_result = call.narrow_result()};
}

}  // namespace

absl::string_view FlawOf(const proto::LibraryCall& call, const Kernel& kernel) {
  const proto::MatmulCall& matmul = call.matmul();
  if (!proto::ScatterCall::Combine_IsValid(call.scatter().combine()) ||
      !proto::MatmulCall::Rounding_IsValid(matmul.rounding())) {
    return "a library call combines or rounds in an unknown way";
  }
  const size_t buffers = kernel.buffers.size();
  if (!call.has_matmul() && !call.has_layer()) {
    const size_t needed = call.has_scatter() || call.has_append() ? 4 : 2;
    return buffers < needed ? "a library function has the wrong number of arguments" : "";
  }
  const proto::LayerCall& layer = call.layer();
  const uint32_t result = (call.has_layer() ? layer.result() : matmul.result()).buffer();
  // The launch has one more buffer than the kernel, which is the workspace.
  const bool may_use =
      result >= kernel.input_count &&
      std::max({matmul.lhs().place().buffer(), matmul.rhs().place().buffer(),
                matmul.bias().buffer(), layer.input().buffer(), layer.weights().buffer(),
                layer.bias().buffer(), result}) <= buffers;
  return may_use ? "" : "a library matmul names a buffer that it may not use";
}

ral::LibraryCall Resolve(const proto::LibraryCall& call, absl::FunctionRef<int64_t(ExprId)> value) {
  if (call.has_arg_sort()) {
    const proto::ArgSortCall& sort = call.arg_sort();
    return ral::ArgSort{sort.dtype(), value(sort.length()), value(sort.inner()),
                        value(sort.count()), sort.descending()};
  }
  if (call.has_true_positions()) {
    const proto::TruePositionsCall& search = call.true_positions();
    return ral::TruePositions{value(search.bools()), value(search.positions())};
  }
  if (call.has_scatter()) {
    const proto::ScatterCall& scatter = call.scatter();
    return ral::Scatter{scatter.dtype(), value(scatter.elements()), value(scatter.updates()),
                        value(scatter.positions()),
                        static_cast<ral::Scatter::Combine>(scatter.combine())};
  }
  if (call.has_append()) {
    const proto::AppendCall& append = call.append();
    return ral::Append{value(append.row_bytes()),   value(append.lines_per_start()),
                       value(append.input_rows()),  value(append.new_rows()),
                       value(append.result_rows()), value(append.held()),
                       value(append.length())};
  }
  if (call.has_layer()) return ResolveLayer(call.layer(), value);
  return ResolveMatmul(call.matmul(), value);
}

}  // namespace pliant::runtime
