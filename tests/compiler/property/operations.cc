#include "tests/compiler/property/operations.h"

#include <cmath>
#include <numeric>

namespace pliant::property {
namespace {

int64_t MostOf(const Dim& count) { return count.is_static() ? count.factor : kMostElements; }

// Accounts for the roundings that made `value`, unless its type holds it exactly.
Value Rounded(Value value, double roundoff) {
  if (!ir::IsFloat(value.dtype)) {
    value.bound = kUnbounded;
  } else if (!value.is_exact() || value.grain > -std::log2(Roundoff(value.dtype)) ||
             std::ldexp(value.bound, value.grain) * Roundoff(value.dtype) > 1) {
    value.error += roundoff * std::max(value.bound, 1.0);
  }
  return value;
}

Value ProductTerm(const Value& x, const Value& y, Dims dims) {
  if (!ir::IsFloat(x.dtype)) return {.dtype = x.dtype, .dims = std::move(dims)};
  return {.dtype = x.dtype,
          .dims = std::move(dims),
          .bound = x.bound * y.bound,
          .grain = x.grain + y.grain,
          .error = x.error * y.bound + y.error * x.bound};
}

bool MayBeOneOr(GraphBuilder& g, const Dim& dim, const Dim& other) {
  if (dim == Dim{} || dim == other) return true;
  if (dim.factor != 1 || dim.symbols.size() != 1) return false;
  const Symbol& symbol = g.graph().symbols[*dim.symbols.begin()];
  return symbol.kind == Symbol::kOrOne && symbol.terms.front() == other;
}

std::optional<Value> OldValue(GraphBuilder& g, DType dtype,
                              llvm::function_ref<bool(const Value&)> suits) {
  Values offered = g.Offered();
  g.Shuffle(offered);
  for (const Value& old : offered) {
    if (!suits(old) || (!old.is_exact() && !ir::IsFloat(dtype))) continue;
    if (old.dtype == dtype || g.OneIn(2)) return Cast(g, old, dtype);
  }
  return std::nullopt;
}

std::optional<Value> NewPartner(GraphBuilder& g, const Value& x, DType dtype) {
  Dims dims(x.dims.begin() + (g.OneIn(3) ? g.Between(0, x.rank()) : 0), x.dims.end());
  if (!g.OneIn(3)) {
    for (Dim& dim : dims) {
      if (g.OneIn(4)) dim = {};
    }
    return g.NewInput(dtype, dims);
  }
  // The dims that only the call decides between 1 and the full size.
  const size_t symbols = g.graph().symbols.size();
  const auto is_derived = [&](int id) { return g.graph().symbols[id].kind == Symbol::kDerived; };
  for (Dim& dim : dims) {
    if (llvm::any_of(dim.symbols, is_derived)) dim = {};
    if (g.OneIn(2)) dim = g.NewSymbol(dim == Dim{} ? Symbol::kFree : Symbol::kOrOne, {dim});
  }
  const Dims tail(x.dims.end() - dims.size(), x.dims.end());
  std::optional<Value> input;
  if (BroadcastDims(g, tail, dims)) input = g.NewInput(dtype, dims);
  if (!input) g.graph().symbols.resize(symbols);
  return input;
}

}  // namespace

double Roundoff(DType dtype) {
  if (dtype == DType::kF16) return 0x1p-11;
  if (dtype == DType::kBF16) return 0x1p-8;
  return dtype == DType::kF64 ? 0x1p-53 : 0x1p-24;
}

double SumRoundoff(DType dtype, const Dim& count) {
  // Long sums are blocked, and those of f16 are made in f32.
  constexpr int64_t kMostRoundings = 256;
  return 2 * Roundoff(dtype) +
         std::min(MostOf(count), kMostRoundings) * std::min(Roundoff(dtype), Roundoff(DType::kF32));
}

DType RandomDType(GraphBuilder& g) {
  using enum DType;
  if (g.OneIn(2)) return kF32;
  return g.Choose({kF16, kF16, kF64, kF64, kBool, kBool, kI8, kU8, kI16, kU16, kI32, kI32, kU32,
                   kI64, kI64, kU64});
}

Value WithDims(Value value, Dims dims) {
  value.dims = std::move(dims);
  return value;
}

Value BoolOf(Dims dims) { return {.dtype = DType::kBool, .dims = std::move(dims), .bound = 1}; }

Value Either(const Value& a, const Value& b, Dims dims) {
  return {.dtype = a.dtype,
          .dims = std::move(dims),
          .bound = std::max(a.bound, b.bound),
          .grain = std::max(a.grain, b.grain),
          .error = std::max(a.error, b.error)};
}

std::optional<Dims> BroadcastDims(GraphBuilder& g, const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return BroadcastDims(g, b, a);
  Dims result = a;
  for (auto [dim, other] : llvm::zip(llvm::reverse(result), llvm::reverse(b))) {
    if (MayBeOneOr(g, other, dim)) continue;
    if (!MayBeOneOr(g, dim, other)) return std::nullopt;
    dim = other;
  }
  return result;
}

Value Cast(GraphBuilder& g, const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  Value y = x;
  y.dtype = dtype;
  if (dtype == DType::kBool) {
    y = BoolOf(x.dims);
  } else if (ir::IsInteger(dtype)) {
    y.grain = 0;
    const bool wraps = ir::IsSignedInteger(x.dtype) && ir::IsUnsignedInteger(dtype);
    if (wraps || x.bound > INT8_MAX) y.bound = kUnbounded;
  } else {
    if (!x.is_exact()) y.error += 2 * Roundoff(dtype) * std::max(x.bound, 1.0);
    // Rounding may carry an element past the bound, as far as infinity.
    if (x.bound * Roundoff(dtype) > 1) y.bound = kUnbounded;
  }
  return g.Emit("Cast", {x}, y, {{"to", static_cast<int64_t>(dtype)}});
}

Value Wrap(GraphBuilder& g, const Value& x) {
  const Value whole = ir::IsFloat(x.dtype) ? Cast(g, x, DType::kI32) : x;
  const Value low = g.Emit("BitwiseAnd", {whole, g.Scalar(whole.dtype, 7)},
                           {.dtype = whole.dtype, .dims = x.dims, .bound = 7});
  return Cast(g, low, x.dtype);
}

Value Tame(GraphBuilder& g, const Value& x, double limit) {
  if (x.bound <= limit) return x;
  if (!ir::IsFloat(x.dtype)) return Wrap(g, x);
  if (x.bound <= 16 * limit && g.OneIn(2)) {
    const int shift = std::ceil(std::log2(x.bound / limit));
    const Value scale = g.Scalar(x.dtype, std::exp2(-shift));
    return g.Emit("Mul", {x, scale}, Rounded(ProductTerm(x, scale, x.dims), 2 * Roundoff(x.dtype)));
  }
  if (x.is_exact() && limit >= 7 && g.OneIn(2)) return Wrap(g, x);
  Value clipped = x;
  clipped.bound = std::min(limit, 8.0);
  return g.Emit("Clip", {x, g.Scalar(x.dtype, -clipped.bound), g.Scalar(x.dtype, clipped.bound)},
                clipped);
}

Value AsFloat(GraphBuilder& g, const Value& x) {
  const Value tame = Tame(g, x);
  return ir::IsFloat(x.dtype) ? tame : Cast(g, tame, DType::kF32);
}

Value AsNumber(GraphBuilder& g, const Value& x) {
  return x.dtype == DType::kBool ? Cast(g, x, g.Choose({DType::kF32, DType::kI32})) : x;
}

Value Arithmetic(GraphBuilder& g, const std::string& op, Value x, Value y) {
  const Dims dims = *BroadcastDims(g, x.dims, y.dims);
  if (op == "Min" || op == "Max") return g.Emit(op, {x, y}, Either(x, y, dims));
  if (ir::IsFloat(x.dtype)) {
    const bool roomy = x.is_exact() && y.is_exact() && x.dtype != DType::kF16;
    x = Tame(g, x, roomy ? 1024 : 16);
    y = Tame(g, y, roomy ? 1024 : 16);
  }
  Value result = ProductTerm(x, y, dims);
  if (op != "Mul") {
    result.bound = x.bound + y.bound;
    result.grain = std::max(x.grain, y.grain);
    result.error = x.error + y.error;
  }
  return g.Emit(op, {x, y}, Rounded(result, 2 * Roundoff(x.dtype)));
}

Value Where(GraphBuilder& g, const Value& condition, const Value& x, const Value& y) {
  const Dims dims = *BroadcastDims(g, *BroadcastDims(g, condition.dims, x.dims), y.dims);
  return g.Emit("Where", {condition, x, y}, Either(x, y, dims));
}

Value Transpose(GraphBuilder& g, const Value& x, const Ints& permutation) {
  Dims dims;
  for (int64_t axis : permutation) dims.push_back(x.dims[axis]);
  return g.Emit("Transpose", {x}, WithDims(x, dims), {{"perm", permutation}});
}

Value SwapLastAxes(GraphBuilder& g, const Value& x) {
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[x.rank() - 1], permutation[x.rank() - 2]);
  return Transpose(g, x, permutation);
}

Value Reshape(GraphBuilder& g, const Value& x, const Dims& dims) {
  if (dims == x.dims) return x;
  Dims target = dims;
  // Empty tensors leave a -1 undecided, so it goes only beside static dims.
  const auto is_dynamic = [](const Dim& dim) { return !dim.is_static(); };
  const bool infers = llvm::count_if(dims, is_dynamic) == 1 && g.OneIn(2);
  if (infers) *llvm::find_if(target, is_dynamic) = {-1};
  return g.Emit("Reshape", {x, g.ShapeOf(target, x)}, WithDims(x, dims), {{"allowzero", !infers}});
}

Value Iota(GraphBuilder& g, const Value& x, int64_t axis) {
  const Value size = g.SizeOf(x.dims[axis], x);
  const Value range = g.Emit("Range", {g.Scalar(DType::kI64, 0), size, g.Scalar(DType::kI64, 1)},
                             WithDims(size, {x.dims[axis]}));
  Dims dims(x.rank() - axis);
  dims.front() = x.dims[axis];
  Ints added(dims.size() - 1);
  std::iota(added.begin(), added.end(), 1);
  return added.empty() ? range : g.Emit("Unsqueeze", {range, g.List(added)}, WithDims(range, dims));
}

Value Summed(Value sum, const Dim& count) {
  sum.bound *= MostOf(count);
  sum.error *= MostOf(count);
  return Rounded(sum, SumRoundoff(sum.dtype, count));
}

Value Averaged(GraphBuilder& g, const Value& sum, const Dim& count, const Value& near) {
  if (sum.is_exact() || count.is_static()) return sum;
  Value mean = sum;
  mean.bound /= kMostElements;
  mean.error = sum.error / kMostElements + 4 * Roundoff(sum.dtype) * mean.bound;
  return g.Emit("Div", {sum, Cast(g, g.SizeOf(count, near), sum.dtype)}, mean);
}

Value ProductOf(GraphBuilder& g, const Value& x, const Value& y) {
  Dims dims =
      *BroadcastDims(g, {x.dims.begin(), x.dims.end() - 2}, {y.dims.begin(), y.dims.end() - 2});
  dims.insert(dims.end(), {x.dims[x.rank() - 2], y.dims.back()});
  const Dim multiplications = Product({Product(dims), x.dims.back()});
  if (x.dtype == DType::kF32 || ir::IsHalf(x.dtype)) {
    g.graph().products.push_back(multiplications);
  } else {
    g.graph().tensors.push_back({.name = x.name, .dims = {multiplications}});
  }
  return Summed(ProductTerm(x, y, dims), x.dims.back());
}

Value Matmul(GraphBuilder& g, const Value& x, const Value& y) {
  return g.Emit("MatMul", {x, y}, ProductOf(g, x, y));
}

Value Softmax(GraphBuilder& g, const Value& x, int64_t axis) {
  const double error = 2 * x.error + SumRoundoff(x.dtype, x.dims[axis]) + 0x1p-20;
  return g.Emit("Softmax", {x}, {.dtype = x.dtype, .dims = x.dims, .bound = 1, .error = error},
                {{"axis", axis}});
}

Value Partner(GraphBuilder& g, const Value& x, DType dtype) {
  std::optional<Value> partner;
  if (!g.OneIn(3)) {
    partner = OldValue(g, dtype, [&](const Value& old) {
      return old.name != x.name && BroadcastDims(g, x.dims, old.dims);
    });
  }
  if (!partner && !g.OneIn(3)) partner = NewPartner(g, x, dtype);
  if (partner) return *partner;
  if (x.rank() > 0 && g.OneIn(4)) return Cast(g, Wrap(g, Iota(g, x, g.Below(x.rank()))), dtype);
  Dims dims(x.dims.begin() + g.Between(0, x.rank()), x.dims.end());
  for (Dim& dim : dims) {
    if (!dim.is_static() || g.OneIn(4)) dim = {};
  }
  return g.RandomConstant(dtype, dims);
}

Value Filled(GraphBuilder& g, DType dtype, const Dims& dims, const Value& near) {
  std::optional<Value> found = OldValue(
      g, dtype, [&](const Value& old) { return old.name != near.name && old.dims == dims; });
  if (!found) found = g.NewInput(dtype, dims);
  if (found) return *found;
  if (Product(dims).is_static()) return g.RandomConstant(dtype, dims);
  // The positions of the elements, scrambled.
  const Value count = g.SizeOf(Product(dims), near);
  const Value flat = g.Emit("Range", {g.Scalar(DType::kI64, 0), count, g.Scalar(DType::kI64, 1)},
                            WithDims(count, {Product(dims)}));
  Value scrambled = g.Emit("Mod", {flat, g.Scalar(DType::kI64, 7)}, flat);
  scrambled.bound = 7;
  return Cast(g, Reshape(g, scrambled, dims), dtype);
}

}  // namespace pliant::property
