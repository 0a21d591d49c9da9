#include "compiler/codegen/xnnpack/schedule.h"

#include <cmath>
#include <optional>
#include <vector>

#include "compiler/codegen/cpu/schedules.h"
#include "compiler/codegen/library_operands.h"
#include "ir/data.h"

namespace pliant::codegen::xnnpack {
namespace {

using shape::Expr;

// The fields are those of ral::Layer.
struct Layer {
  struct Axis {
    Expr size;
    int64_t taps = 1, stride = 1, dilation = 1;
  };

  fusion::Section section;
  Value product;  // What the library computes: the matmul, perhaps with a bias and a clamp
  Expr guard;
  Place input, weights;
  std::optional<Place> bias;
  Expr images;
  Axis height, width;
  int64_t channels = 0, pixel_stride = 0;
  float least = -INFINITY, most = INFINITY;
};

// The left operand is a matrix whose rows are evenly spaced.
bool FindRows(Value lhs, const ir::Indexing& indexing, Layer& layer) {
  const ir::Index index = indexing.NewIndex(ir::DimsOf(lhs));
  const std::optional<Strided> rows = AsStrided({lhs, index}, index, indexing);
  if (!rows || (!index[1].constant() && !rows->strides[1].Is(1))) return false;
  layer.input = rows->place;
  layer.images = ir::DimsOf(lhs)[0];
  layer.channels = ir::DimsOf(lhs)[1].constant().value_or(0);
  layer.pixel_stride =
      index[0].constant() ? layer.channels : rows->strides[0].constant().value_or(0);
  return layer.channels <= layer.pixel_stride;
}

// The windows among the views of `lhs` suggest a convolution, and its strides must then bear that
// out.
bool FindWindows(Value lhs, const ir::Indexing& indexing, Layer& layer) {
  llvm::SmallVector<ir::WindowOp> windows;  // The width's, and then the height's
  for (Value view = lhs; ir::IsView(view.getDefiningOp());
       view = view.getDefiningOp()->getOperand(0)) {
    if (auto window = view.getDefiningOp<ir::WindowOp>()) windows.push_back(window);
  }
  if (windows.empty() || windows.size() > 2) return false;
  const llvm::ArrayRef<Expr> image = ir::DimsOf(windows.back().getInput());
  const size_t first_axis = windows.back().getAxis();
  if (first_axis + 1 == image.size()) return false;
  layer.images = indexing.Product(image.take_front(first_axis));
  layer.channels = layer.pixel_stride = image.back().constant().value_or(0);
  const Expr one = indexing.Constant(1);
  shape::Dims extents = {layer.images, one, one,
                         one,          one, image.back()};  // Images, windows, taps and channels
  // A lone window goes down the image, and whatever lies between it and the channels is the width.
  if (windows.size() == 1) {
    extents[2] = layer.width.size = indexing.Product(image.drop_front(first_axis + 1).drop_back());
    layer.guard = shape::LessEqual(layer.width.size, INT32_MAX);
  }
  for (auto [number, window] : llvm::enumerate(windows)) {
    const size_t i = number + 2 - windows.size();
    const llvm::ArrayRef<Expr> dims = ir::DimsOf(window).drop_front(window.getAxis());
    Layer::Axis& axis = i == 0 ? layer.width : layer.height;
    axis = {ir::DimsOf(window.getInput())[window.getAxis()], dims[1].constant().value_or(0),
            static_cast<int64_t>(window.getStride()), static_cast<int64_t>(window.getDilation())};
    if (std::min({axis.taps, axis.stride, axis.dilation}) < 1) return false;
    extents[2 - i] = dims[0];
    extents[4 - i] = dims[1];
    const Expr all =
        shape::FloorDiv(axis.size - (axis.taps - 1) * axis.dilation - 1, axis.stride) + 1;
    layer.guard = shape::And(layer.guard, shape::And(shape::Equal(dims[0], all),
                                                     shape::LessEqual(axis.size, INT32_MAX)));
  }
  const shape::ConstraintGraph& facts = indexing.facts();
  if (!facts.SameElementCount(absl::MakeSpan(extents).first(3), {ir::DimsOf(lhs)[0]}) ||
      !facts.SameElementCount(absl::MakeSpan(extents).last(3), {ir::DimsOf(lhs)[1]})) {
    return false;
  }
  const ir::Index index = indexing.NewIndex(extents);
  const Value unmerged = ir::BehindReshapes(lhs);
  const std::optional<Strided> found = AsStrided(
      {unmerged, indexing.Reshape(index, extents, ir::DimsOf(unmerged))}, index, indexing);
  if (!found) return false;
  layer.input = found->place;
  const Expr pixel = image.back();
  const Expr line = layer.width.size * pixel;
  const Expr strides[] = {layer.height.size * line,     layer.height.stride * line,
                          layer.width.stride * pixel,   layer.height.dilation * line,
                          layer.width.dilation * pixel, one};
  return llvm::all_of(llvm::seq(index.size()), [&](size_t i) {
    return index[i].constant() || facts.ProvesEqual(found->strides[i], strides[i]);
  });
}

// XNNPACK packs the bias with the weights, so it must be a weight too.
void TakeBias(const Kernel& kernel, Layer& layer) {
  ir::MatmulOp matmul = layer.section.matmul;
  ir::MapOp add = OnlyUser(matmul, ir::MapKind::kAdd);
  if (!add) return;
  const ir::Index index = kernel.indexing.NewIndex(ir::DimsOf(matmul));
  const std::optional<Strided> bias = AsStrided(
      {OtherOperand(add, matmul), fusion::EpilogueIndex(matmul, add, index, kernel.indexing)},
      index, kernel.indexing);
  if (!bias || !bias->strides[0].Is(0) || (!index[1].constant() && !bias->strides[1].Is(1)) ||
      !bias->place.offset.constant() || !IsWeight(kernel.fusion->getOperand(bias->place.buffer))) {
    return;
  }
  layer.bias = bias->place;
  layer.product = add;
}

// Returns whether the product's only user is such a bound, which it has taken.
bool TakeBound(ir::MapKind kind, Layer& layer) {
  ir::MapOp map = OnlyUser(layer.product, kind);
  const ir::DataAttr splat = map ? ir::SplatOf(OtherOperand(map, layer.product)) : nullptr;
  const float bound = splat ? static_cast<float>(ir::FloatAt(splat, 0)) : NAN;
  if (!(layer.least < bound && bound < layer.most)) return false;
  (kind == ir::MapKind::kMax ? layer.least : layer.most) = bound;
  layer.product = map;
  return true;
}

std::optional<Layer> FindLayer(const Kernel& kernel, const fusion::Section& section) {
  ir::MatmulOp matmul = section.matmul;
  const auto weights = mlir::dyn_cast<mlir::BlockArgument>(matmul.getRhs());
  if (!matmul.getPacked() || !weights || !ir::IsFloat(ir::DTypeOf(weights)) ||
      ir::DTypeOf(matmul.getLhs()) != ir::DType::kF32 || ir::TypeOf(weights).elementCount().Is(0)) {
    return std::nullopt;
  }
  const Expr one = kernel.indexing.Constant(1);
  Layer layer = {.section = section,
                 .product = matmul,
                 .guard = one,
                 .weights = {weights.getArgNumber(), kernel.indexing.Constant(0)},
                 .height = {one},
                 .width = {one}};
  if (!FindRows(matmul.getLhs(), kernel.indexing, layer) &&
      !FindWindows(matmul.getLhs(), kernel.indexing, layer))
    return std::nullopt;
  TakeBias(kernel, layer);
  while (TakeBound(ir::MapKind::kMax, layer) || TakeBound(ir::MapKind::kMin, layer)) {
  }
  return layer;
}

void Write(const Layer& layer, const Place& result, ExprIds id, proto::LayerCall& call) {
  layer.input.Write(id, *call.mutable_input());
  layer.weights.Write(id, *call.mutable_weights());
  if (layer.bias) layer.bias->Write(id, *call.mutable_bias());
  result.Write(id, *call.mutable_result());
  for (const auto& [from, to] : {std::pair(layer.height, call.mutable_height()),
                                 std::pair(layer.width, call.mutable_width())}) {
    to->set_size(id(from.size));
    to->set_taps(from.taps);
    to->set_stride(from.stride);
    to->set_dilation(from.dilation);
  }
  ir::MatmulOp matmul = layer.section.matmul;
  call.set_weights_dtype(static_cast<proto::DType>(ir::DTypeOf(matmul.getRhs())));
  call.set_images(id(layer.images));
  call.set_channels(layer.channels);
  call.set_pixel_stride(layer.pixel_stride);
  call.set_columns(ir::DimsOf(matmul)[1].constant().value_or(0));
  call.set_least(layer.least);
  call.set_most(layer.most);
}

// A loop of Pliant's does the rest of the epilogue.
void AddLayer(VersionBuilder& version, const Layer& layer) {
  shape::ExprContext& context = version.facts().context();
  const Place result = PlaceOfResult(version, layer.product);
  version.launches().push_back(
      {.work = shape::Min(ir::DimsOf(layer.section.matmul->getResult(0))[0], 1),
       .item_cost = context.Constant(1),
       .scratch_bytes = context.Constant(0),
       .library = [=](proto::LibraryCall& call, ExprIds id) {
         Write(layer, result, id, *call.mutable_layer());
       }});
  if (!IsResult(layer.product)) cpu::AddLoop(version, layer.section.values);
}

Offer Layers(const Kernel& kernel) {
  if (!kernel.Is(ir::FusionKind::kMatmul)) return {};
  std::vector<Layer> layers;
  Expr guard = kernel.indexing.Constant(1);
  for (const fusion::Section& section : kernel.proof.sections) {
    const std::optional<Layer> layer = FindLayer(kernel, section);
    if (!layer) return {};
    guard = shape::And(guard, layer->guard);
    layers.push_back(*layer);
  }
  const auto build = [=](VersionBuilder& version) {
    for (const Layer& layer : layers) AddLayer(version, layer);
  };
  return {{.name = "xnnpack", .build = build, .guard = guard, .may_decline = true}};
}

}  // namespace

absl::StatusOr<Schedule> ScheduleFor(const Target& target) {
  if (target.memory.is_the_hosts) return Schedule(Layers);
  return absl::InvalidArgumentError("--library xnnpack is only for --target cpu");
}

}  // namespace pliant::codegen::xnnpack
