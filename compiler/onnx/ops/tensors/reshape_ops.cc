// Ops that rearrange or repeat all of a tensor's elements.
#include "compiler/onnx/graph/op_table.h"

namespace pliant::onnx {
namespace {

constexpr char kCountMismatch[] = "cannot reshape {0} elements into a shape that holds {1}";

bool IsFactorOf(const Builder& builder, Expr factor, Expr count) {
  return !factor.Is(0) && builder.Simplify(shape::FloorDiv(count, factor)) * factor == count;
}

bool UsesData(Expr expr) {
  return llvm::any_of(expr.symbols(), [](Expr symbol) {
    return symbol.symbol_kind() == shape::SymbolKind::kValue;
  });
}

// An entry of 0 in a target stands for the input's dim on the same axis.
Expr CopyIfZero(Tensor x, int64_t axis, Expr entry) {
  Builder& builder = x.builder();
  if (builder.facts().Refutes(shape::Equal(entry, 0))) return entry;
  const bool exists = axis < x.rank();
  if (exists && (entry.Is(0) || builder.facts().ProvesEqual(entry, x.dim(axis))))
    return x.dim(axis);
  if (exists && !IsFactorOf(builder, entry, Product(builder, x.dims()))) {
    return shape::Select(shape::Equal(entry, 0), x.dim(axis), entry);
  }
  // The entry is zero only for an empty input, so the simpler dim is worth a check.
  const Expr harmless = exists ? shape::Equal(x.dim(axis), 0) : builder.Int(0);
  const Expr usual = shape::Or(shape::NotEqual(entry, 0), harmless);
  const bool is_usual = builder.Expect(usual, exists ? builder.Int(1) : usual,
                                       "has size 0 on axis {0} of its target, which ONNX reads as "
                                       "\"copy the input's size\" unless allowzero is set",
                                       builder.Int(axis));
  return is_usual ? entry : shape::Select(shape::Equal(entry, 0), x.dim(axis), entry);
}

// For a target whose -1 is known to be on `axis`.
void InferDim(const Node& node, Expr count, int64_t axis, Dims& dims) {
  Builder& builder = node.builder();
  dims[axis] = builder.Int(1);
  const Expr rest = Product(builder, dims);
  // With allowzero, ONNX Runtime too lets a dim of 0 on both sides cancel.
  if (!node.Flag("allowzero") || !IsFactorOf(builder, rest, count)) {
    for (Expr dim : dims) {
      builder.Require(
          shape::Less(0, dim),
          "cannot reshape {0} elements: with a size of 0 in the target, -1 is ambiguous", count);
    }
    builder.Require(shape::Equal(shape::Mod(count, rest), 0),
                    "cannot reshape {0} elements into a shape with -1 whose other sizes hold {1}; "
                    "the first must be a multiple of the second",
                    {count, rest});
  }
  dims[axis] = shape::FloorDiv(count, rest);
}

// For a target where only the call can tell whether an entry is -1, and which.
void InferAnyDim(Builder& builder, Expr count, Dims& dims) {
  Expr unknowns = builder.Int(0);
  Expr rest = builder.Int(1);
  for (Expr dim : dims) {
    unknowns = unknowns + shape::Equal(dim, -1);
    rest = rest * shape::Select(shape::Equal(dim, -1), 1, dim);
  }
  builder.Require(shape::LessEqual(unknowns, 1), "has -1 in its target {0} times", unknowns);
  const Expr quotient = shape::FloorDiv(count, shape::Max(rest, 1));
  builder.Require(
      shape::Select(shape::Equal(unknowns, 0), shape::Equal(rest, count),
                    shape::And(shape::Less(0, rest), shape::Equal(quotient * rest, count))),
      "cannot reshape {0} elements into a shape whose given sizes hold {1}", {count, rest});
  for (Expr& dim : dims) dim = shape::Select(shape::Equal(dim, -1), quotient, dim);
  if (llvm::none_of(dims, UsesData) || builder.contradiction()) return;
  // Every later size would repeat those choices, so they get symbols of their own.
  const Tensor sizes = builder.Literal(DType::kI64, std::ssize(dims), builder.Simplify(dims));
  dims = builder.Bind(sizes.value(), shape::SymbolKind::kDim, "size");
  builder.RequireEqual(count, Product(builder, dims), kCountMismatch);
}

Result ImportReshape(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(Dims dims, node.Shape(1));
  const Expr unknown = builder.Int(-1);
  if (llvm::count(dims, unknown) > 1) return node.Error("has -1 in its target more than once");
  const int64_t inferred = llvm::find(dims, unknown) - dims.begin();
  const bool infers = inferred < std::ssize(dims);
  bool may_infer = false;
  for (auto [axis, dim] : llvm::enumerate(dims)) {
    if (dim == unknown) continue;
    builder.Require(shape::LessEqual(infers ? 0 : -1, dim),
                    "cannot reshape to the negative size {0}", dim);
    may_infer |= !builder.facts().Proves(shape::LessEqual(0, dim));
    if (!node.Flag("allowzero")) dim = builder.Simplify(CopyIfZero(x, axis, dim));
  }
  const Expr count = Product(builder, x.dims());
  if (infers) {
    InferDim(node, count, inferred, dims);
  } else if (may_infer) {
    InferAnyDim(builder, count, dims);
  } else {
    builder.RequireEqual(count, Product(builder, dims), kCountMismatch);
  }
  return Reshape(x, dims);
}

Result ImportFlatten(const Node& node) {
  const Tensor x = node.input(0);
  const int64_t given = node.Int("axis", 1);
  PLIANT_ASSIGN_OR_RETURN(const int64_t axis,
                          given == x.rank() ? given : node.Axis(given, x.rank()));
  return Reshape(x, {Product(node.builder(), x.dims().take_front(axis)),
                     Product(node.builder(), x.dims().drop_front(axis))});
}

Axes AxesOfSizeOne(Tensor x) {
  Builder& builder = x.builder();
  Dims tests;
  for (Expr dim : x.dims()) {
    const Expr is_one = shape::Equal(dim, 1);
    tests.push_back(builder.facts().Refutes(is_one) ? builder.Int(0) : is_one);
  }
  const std::vector<int64_t> are_one =
      builder.Settle(tests, std::vector(tests.size(), std::vector<int64_t>{0, 1}),
                     "whether each of its dynamic dims is 1");
  Axes axes = AxisRange(0, x.rank());
  llvm::erase_if(axes, [&](int64_t axis) { return are_one[axis] == 0; });
  return axes;
}

Result ImportSqueeze(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.GivenAxes(1, "axes"));
  PLIANT_ASSIGN_OR_RETURN(Axes axes, node.AxisSet(given, x.rank()));
  if (given.empty()) axes = AxesOfSizeOne(x);
  for (int64_t axis : axes) {
    builder.Require(shape::Equal(x.dim(axis), 1), "cannot drop axis {1}, whose size is {0}, not 1",
                    {x.dim(axis), builder.Int(axis)});
  }
  return DropAxes(x, axes);
}

Result ImportUnsqueeze(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const std::vector<int64_t> given, node.GivenAxes(1, "axes"));
  PLIANT_ASSIGN_OR_RETURN(Axes axes, node.AxisList(given, x.rank() + std::ssize(given)));
  llvm::sort(axes);
  Dims dims = x.dims().vec();
  for (int64_t axis : axes) dims.insert(dims.begin() + axis, node.builder().Int(1));
  return Reshape(x, dims);
}

Result ImportTranspose(const Node& node) {
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(Axes permutation, node.AxisList(node.Ints("perm"), x.rank()));
  if (!node.Has("perm")) llvm::append_range(permutation, llvm::reverse(AxisRange(0, x.rank())));
  if (std::ssize(permutation) != x.rank()) {
    return node.Error("permutes ", permutation.size(), " axes, but its input has ", x.rank());
  }
  return Transpose(x, permutation);
}

Result ImportExpand(const Node& node) {
  PLIANT_ASSIGN_OR_RETURN(const Dims dims, node.Shape(1));
  for (Expr dim : dims) {
    node.builder().Require(shape::LessEqual(0, dim), "cannot expand to the negative size {0}", dim);
  }
  return BroadcastTo(node.input(0), BroadcastDims(node.builder(), node.input(0).dims(), dims));
}

Result ImportTile(const Node& node) {
  Builder& builder = node.builder();
  const Tensor x = node.input(0);
  PLIANT_ASSIGN_OR_RETURN(const Dims repeats, node.List(1, x.rank()));
  Dims once, repeated, merged;
  for (auto [count, dim] : llvm::zip_equal(repeats, x.dims())) {
    builder.Require(shape::LessEqual(0, count), "cannot repeat an axis {0} times", count);
    if (!count.Is(1)) {
      once.push_back(builder.Int(1));
      repeated.push_back(count);
    }
    if (!dim.Is(1) || count.Is(1)) {
      once.push_back(dim);
      repeated.push_back(dim);
    }
    merged.push_back(count * dim);
  }
  return Reshape(BroadcastTo(Reshape(x, once), repeated), merged);
}

}  // namespace

constexpr Rules kReshapeRules = {
    {"Expand", 8, "Ai", "", ImportExpand},
    {"Flatten", 1, "A", "axis:i", ImportFlatten},
    {"Reshape", 5, "Ai", "allowzero:b@14", ImportReshape},
    {"Squeeze", 1, "A", "axes:I", ImportSqueeze},
    {"Squeeze", 13, "A?i", "", ImportSqueeze},
    {"Tile", 6, "Ai", "", ImportTile},
    {"Transpose", 1, "A", "perm:I", ImportTranspose},
    {"Unsqueeze", 1, "A", "axes:I!", ImportUnsqueeze},
    {"Unsqueeze", 13, "Ai", "", ImportUnsqueeze},
    {"com.microsoft.ExpandDims", 1, "Ai", "", ImportUnsqueeze},
};

}  // namespace pliant::onnx
