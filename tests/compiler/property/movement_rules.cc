// Ops that move elements without changing them.
#include <numeric>

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

Value WithDim(Value x, int64_t axis, Dim dim) {
  x.dims[axis] = std::move(dim);
  return x;
}

Dim Sum(GraphBuilder& g, const Dim& a, const Dim& b) {
  if (a.symbols == b.symbols) return {a.factor + b.factor, a.symbols};
  return g.NewSymbol(Symbol::kDerived, {a, b});
}

Dims FactorsOf(GraphBuilder& g, const Dim& dim) {
  Dims factors;
  for (int symbol : dim.symbols) factors.push_back({1, {symbol}});
  const auto part = g.Choose<int64_t>({2, 3, 4, 8, 16});
  const bool splits = dim.factor % part == 0;
  if (splits) factors.push_back({dim.factor / part});
  if (dim.factor != 1) factors.push_back({splits ? part : dim.factor});
  return factors;
}

// Takes a run of axes apart into its factors, and groups those anew, at times in another order.
Grown Regroup(GraphBuilder& g, const Value& x) {
  const int64_t first = g.Between(0, std::max<int64_t>(x.rank() - 1, 0));
  const int64_t end = std::min(x.rank(), first + g.Between(1, 3));
  Dims factors;
  for (int64_t axis = first; axis < end; ++axis) {
    llvm::append_range(factors, FactorsOf(g, x.dims[axis]));
  }
  if (g.OneIn(6)) factors.emplace_back();
  if (g.OneIn(3)) g.Shuffle(factors);
  Dims dims(x.dims.begin(), x.dims.begin() + first);
  for (auto [i, factor] : llvm::enumerate(factors)) {
    if (i == 0 || g.OneIn(2)) dims.emplace_back();
    dims.back() = Product({dims.back(), factor});
  }
  dims.insert(dims.end(), x.dims.begin() + end, x.dims.end());
  return dims == x.dims ? Grown() : Reshape(g, x, dims);
}

Grown Permute(GraphBuilder& g, const Value& x) {
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  g.Shuffle(permutation);
  return llvm::is_sorted(permutation) ? SwapLastAxes(g, x) : Transpose(g, x, permutation);
}

Grown Slice(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  const Dim dim = x.dims[axis];
  const auto slice = [&](const Value& start, const Value& end, int64_t step, const Dim& length) {
    return g.Emit("Slice", {x, start, end, g.List({axis}), g.List({step})},
                  WithDim(x, axis, length));
  };
  if (g.OneIn(5)) return slice(g.List({-1}), g.List({INT64_MIN}), -1, dim);
  if (g.OneIn(5)) {
    const Value end = g.ShapeOf({x.dims[g.Below(x.rank())]}, x);
    return slice(g.List({g.Below(2)}), end, 1, g.NewSymbol(Symbol::kDerived, {dim}));
  }
  const auto step = g.Choose<int64_t>({1, 1, 1, 2, 3, -1, -2, -3});
  if (dim.is_static()) {
    const int64_t start = g.Below(dim.factor);
    const int64_t room = step > 0 ? dim.factor - 1 - start : start;
    const int64_t length = g.Between(0, room / std::abs(step)) + 1;
    const int64_t end = start + length * step;
    return slice(g.List({start}), g.List({end < 0 ? INT64_MIN : end}), step, {length});
  }
  const auto near = g.Choose<int64_t>({0, 0, 1, 2, -5});
  const auto far = g.Choose<int64_t>({INT64_MAX, INT64_MAX, -1, -2, 4, 20});
  const Dim length = g.NewSymbol(Symbol::kDerived, {dim});
  if (step > 0) return slice(g.List({near}), g.List({far}), step, length);
  return slice(g.List({far}), g.List({near == 0 ? INT64_MIN : near}), step, length);
}

Grown Split(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  const int64_t parts = g.Between(2, 3);
  if (x.dims[axis].factor % parts != 0) return std::nullopt;
  const Value part = WithDim(x, axis, {x.dims[axis].factor / parts, x.dims[axis].symbols});
  const Values results =
      g.EmitMany("Split", {x}, Values(parts, part), {{"axis", axis}, {"num_outputs", parts}});
  g.Offer(results.front());
  return results.back();
}

Grown Pad(GraphBuilder& g, const Value& x) {
  const std::string mode = g.OneIn(3) ? g.Name({"edge", "reflect", "wrap"}) : "constant";
  const Value fill = g.RandomConstant(x.dtype, {});
  Value y = Either(x, fill, x.dims);
  Ints pads(2 * x.rank());
  for (int64_t axis : std::set{g.Below(x.rank()), g.Below(x.rank())}) {
    const bool crops = mode == "constant" && x.dims[axis] != Dim{} && g.OneIn(6);
    const int64_t low = pads[axis] = crops ? -1 : g.Between(0, 3);
    const int64_t high = pads[x.rank() + axis] = g.Between(crops, 2);
    if (low + high > 0) y.dims[axis] = Sum(g, x.dims[axis], {low + high});
  }
  return g.Emit("Pad", {x, g.List(pads), fill}, y, {{"mode", mode}});
}

Grown Concat(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  Values parts = {x};
  Value y = x;
  for (int64_t more = g.Between(1, 2); more > 0; --more) {
    const Dim length = g.OneIn(2) ? x.dims[g.Below(x.rank())] : Dim{g.Between(1, 3)};
    parts.push_back(g.OneIn(4) ? x : Filled(g, x.dtype, WithDim(x, axis, length).dims, x));
    y = Either(y, parts.back(), y.dims);
    y.dims[axis] = Sum(g, y.dims[axis], parts.back().dims[axis]);
  }
  g.Shuffle(parts);
  return g.Emit("Concat", parts, y, {{"axis", axis}});
}

// Positions in an axis of `x`, counted from either end. Now and then some are out of bounds.
Value Positions(GraphBuilder& g, const Value& x, int64_t axis, const Dims& dims) {
  Value raw = Filled(g, g.Choose({DType::kI32, DType::kI64}), dims, x);
  if (g.OneIn(8)) return raw;
  const Value size = Cast(g, g.SizeOf(x.dims[axis], x), raw.dtype);
  const Value positions = g.Emit("Mod", {raw, size}, raw);
  return g.OneIn(3) ? g.Emit("Sub", {positions, size}, raw) : positions;
}

Dims IndexDims(GraphBuilder& g, const Value& x) {
  Dims dims(g.Between(0, 2));
  for (Dim& dim : dims) dim = g.OneIn(2) ? x.dims[g.Below(x.rank())] : Dim{g.Between(1, 5)};
  return dims;
}

Grown Gather(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  const Value positions = Positions(g, x, axis, IndexDims(g, x));
  Dims dims = x.dims;
  dims.insert(dims.erase(dims.begin() + axis), positions.dims.begin(), positions.dims.end());
  return g.Emit("Gather", {x, positions}, WithDims(x, dims), {{"axis", axis}});
}

Grown Embed(GraphBuilder& g, const Value& input) {
  Value x = input;
  if (!x.is_exact()) return std::nullopt;
  const Value table = g.RandomConstant(DType::kF32, {{8}, RandomWidth(g)});
  const Value positions = Wrap(g, Cast(g, x, DType::kI64));
  x.dims.push_back(table.dims.back());
  return g.Emit("Gather", {table, positions}, WithDims(table, x.dims));
}

Grown GatherElements(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  const Value y = g.OneIn(2) ? x : WithDim(x, axis, {g.Between(1, 5)});
  return g.Emit("GatherElements", {x, Positions(g, x, axis, y.dims)}, y, {{"axis", axis}});
}

// Positions repeat, so the order of the updates shows.
Grown Scatter(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  const std::string reduction = g.Name({"none", "min", "max"});
  if (g.OneIn(2)) {
    const Dims dims = WithDim(x, axis, {g.Between(1, 5)}).dims;
    const Value updates = Filled(g, x.dtype, dims, x);
    return g.Emit("ScatterElements", {x, Positions(g, x, axis, dims), updates},
                  Either(x, updates, x.dims), {{"axis", axis}, {"reduction", reduction}});
  }
  Dims dims = x.dims;
  dims[0] = {g.Between(1, 5)};
  const Value rows = Cast(g, Positions(g, x, 0, {dims[0], {1}}), DType::kI64);
  const Value updates = Filled(g, x.dtype, dims, x);
  return g.Emit("ScatterND", {x, rows, updates}, Either(x, updates, x.dims),
                {{"reduction", reduction}});
}

Grown GatherNd(GraphBuilder& g, const Value& x) {
  const int64_t batch = g.Below(std::min<int64_t>(x.rank(), 2));
  const int64_t depth = g.Between(1, std::min<int64_t>(x.rank() - batch, 2));
  Dims dims(x.dims.begin(), x.dims.begin() + batch);
  llvm::append_range(dims, IndexDims(g, x));
  Dims column = dims;
  column.emplace_back();
  Values columns;
  for (int64_t i = 0; i < depth; ++i) {
    columns.push_back(Cast(g, Positions(g, x, batch + i, column), DType::kI64));
  }
  const Value positions =
      g.Emit("Concat", columns, WithDim(columns[0], dims.size(), {depth}), {{"axis", -1}});
  dims.insert(dims.end(), x.dims.begin() + batch + depth, x.dims.end());
  return g.Emit("GatherND", {x, positions}, WithDims(x, dims), {{"batch_dims", batch}});
}

Grown Tile(GraphBuilder& g, const Value& x) {
  const int64_t axis = g.Below(x.rank());
  Dims repeats(x.rank());
  repeats[axis] = g.OneIn(4) ? x.dims[g.Below(x.rank())] : Dim{g.Between(2, 3)};
  return g.Emit("Tile", {x, g.ShapeOf(repeats, x)},
                WithDim(x, axis, Product({x.dims[axis], repeats[axis]})));
}

Grown Expand(GraphBuilder& g, const Value& input) {
  const int64_t axis = g.Between(0, input.rank());
  const Value first = g.graph().inputs.front();
  Dims dims = input.dims;
  dims.insert(dims.begin() + axis, Dim{});
  Value x = g.Emit("Unsqueeze", {input, g.List({axis})}, WithDims(input, dims));
  const bool dynamic = first.rank() > 0 && g.OneIn(2);
  dims[axis] = dynamic ? first.dims[g.Below(first.rank())] : Dim{g.Between(1, 4)};
  Dims target = g.OneIn(2) ? dims : Dims(dims.size());
  target[axis] = dims[axis];
  return g.Emit("Expand", {x, g.ShapeOf(target, x)}, WithDims(x, dims));
}

Grown Triangle(GraphBuilder& g, const Value& x) {
  return g.Emit("Trilu", {x, g.Scalar(DType::kI64, g.Between(-1, 1))}, x, {{"upper", g.Below(2)}});
}

Grown Range(GraphBuilder& g, const Value& x) {
  const Dim dim = x.dims[g.Below(x.rank())];
  Values arguments = {g.Scalar(DType::kI64, g.Below(3)), g.SizeOf(dim, x),
                      g.Scalar(DType::kI64, g.Choose({1, 2, 3, -1, -2}))};
  if (dim.is_static()) return std::nullopt;
  if (g.OneIn(2)) std::swap(arguments[0], arguments[1]);
  return g.Emit("Range", arguments,
                {.dtype = DType::kI64, .dims = {g.NewSymbol(Symbol::kDerived, {dim, {2}})}});
}

Grown NonZero(GraphBuilder& g, const Value& x) {
  if (!x.is_exact()) return std::nullopt;
  const Dim count = g.NewSymbol(Symbol::kDerived, {Product(x.dims)});
  if (g.OneIn(2))
    return g.Emit("NonZero", {x}, {.dtype = DType::kI64, .dims = {{x.rank()}, count}});
  const int64_t axis = g.Below(x.rank());
  const Value keep = Filled(g, DType::kBool, {x.dims[axis]}, x);
  return g.Emit("Compress", {x, keep},
                WithDim(x, axis, g.NewSymbol(Symbol::kDerived, {x.dims[axis]})), {{"axis", axis}});
}

constexpr Rule kRules[] = {
    {10, Regroup},   {8, Permute, 2}, {6, Slice, 1},    {2, Split, 1},
    {3, Pad, 1},     {4, Concat, 1},  {2, Gather, 1},   {1, Embed},
    {2, Tile, 1},    {3, Expand},     {1, Triangle, 2}, {1, Range, 1},
    {1, NonZero, 1}, {2, Scatter, 1}, {1, GatherNd, 1}, {1, GatherElements, 1}};

}  // namespace

llvm::ArrayRef<Rule> MovementRules() { return kRules; }

}  // namespace pliant::property
