// Convolutions and pools. They pad to the same size, so that a window fits an axis of any length.
#include <numeric>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

constexpr DType kF32 = DType::kF32;
constexpr int64_t kMostChannels = 24;

// A tame f32 [N, C, spatial...] with a few channels.
Grown AsImage(GraphBuilder& g, Value x) {
  if (x.rank() > 4) return std::nullopt;
  x = Cast(g, AsFloat(g, x), kF32);
  if (x.rank() > 2 && x.dims[1].is_static() && x.dims[1].factor > 0 &&
      x.dims[1].factor <= kMostChannels) {
    return x;
  }
  Dims dims = x.dims;
  dims.insert(dims.begin() + 1, Dim{});
  Dims channels(x.rank());
  channels[0] = {g.Choose<int64_t>({1, 2, 4, 6, 17})};
  return Arithmetic(g, "Add", Reshape(g, x, dims), g.RandomConstant(kF32, channels));
}

struct Geometry {
  Attributes attributes;
  Dims kernel;
  Dims result;
};

Geometry RandomGeometry(GraphBuilder& g, const Value& x, bool dilates) {
  Geometry geometry = {.result = x.dims};
  Ints taps;
  Ints strides;
  Ints dilations;
  for (Dim& dim : llvm::drop_begin(geometry.result, 2)) {
    taps.push_back(g.Between(1, 3));
    strides.push_back(g.OneIn(4) ? g.Between(2, 3) : 1);
    dilations.push_back(dilates && g.OneIn(4) ? 2 : 1);
    geometry.kernel.push_back({taps.back()});
    if (dim.is_static()) {
      dim.factor = (dim.factor + strides.back() - 1) / strides.back();
    } else if (strides.back() > 1) {
      dim = g.NewSymbol(Symbol::kDerived, {dim});
    }
  }
  geometry.attributes = {{"kernel_shape", taps},
                         {"strides", strides},
                         {"auto_pad", std::string(g.Name({"SAME_UPPER", "SAME_LOWER"}))}};
  if (dilates) geometry.attributes.push_back({"dilations", dilations});
  return geometry;
}

Value PerChannel(GraphBuilder& g, const Value& y) {
  Dims dims(y.rank() - 1);
  dims[0] = y.dims[1];
  return g.RandomConstant(kF32, dims);
}

Value Convolve(GraphBuilder& g, const Value& x) {
  const int64_t channels = x.dims[1].factor;
  const int64_t groups = g.Choose<int64_t>({1, 1, std::gcd<int64_t>(channels, 2), channels});
  Geometry geometry = RandomGeometry(g, x, /*dilates=*/true);
  geometry.attributes.push_back({"group", groups});
  geometry.result[1] = {groups * (groups > 2 ? g.Between(1, 2) : g.Choose<int64_t>({1, 3, 8}))};
  Dims dims = geometry.kernel;
  dims.insert(dims.begin(), {channels / groups});
  const Dim depth = Product(dims);
  dims.insert(dims.begin(), geometry.result[1]);
  const Value weights = g.RandomConstant(kF32, dims);
  g.graph().products.push_back(Product({Product(geometry.result), depth}));
  const Value term = {.dims = geometry.result,
                      .bound = x.bound * weights.bound,
                      .grain = x.grain + weights.grain,
                      .error = x.error * weights.bound};
  Value y = g.Emit("Conv", {x, weights}, Summed(term, depth), geometry.attributes);
  for (const char* op : {"Add", "Mul", "Max"}) {
    if (g.OneIn(2)) y = Arithmetic(g, op, y, PerChannel(g, y));
  }
  return y.dims == x.dims && g.OneIn(2) ? Arithmetic(g, "Add", y, x) : y;
}

Grown Convolution(GraphBuilder& g, const Value& x) {
  const Grown image = AsImage(g, x);
  if (!image) return std::nullopt;
  const Value y = Convolve(g, *image);
  return y.is_exact() && g.OneIn(2) ? Convolve(g, Tame(g, y)) : y;
}

Grown Pool(GraphBuilder& g, const Value& x) {
  const Grown image = AsImage(g, x);
  if (!image) return std::nullopt;
  Geometry geometry = RandomGeometry(g, *image, /*dilates=*/false);
  Value y = WithDims(*image, geometry.result);
  if (g.OneIn(2)) return g.Emit("MaxPool", {*image}, y, geometry.attributes);
  y.error += SumRoundoff(kF32, Product(geometry.kernel)) * std::max(y.bound, 1.0);
  geometry.attributes.push_back({"count_include_pad", g.Below(2)});
  return g.Emit("AveragePool", {*image}, y, geometry.attributes);
}

constexpr Rule kRules[] = {{4, Convolution, 2}, {2, Pool, 2}};

}  // namespace

llvm::ArrayRef<Rule> WindowRules() { return kRules; }

}  // namespace pliant::property
