#include "compiler/codegen/cpu/loops/transpose.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/elements/element_types.h"
#include "fusion/reads.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

constexpr int64_t kLongestStrip = 256;

// Interleaving vector i with vector i + lanes / 2, log2(lanes) times over, transposes them.
Values Transpose(Builder& b, Values vectors) {
  const int half = b.lanes() / 2;
  llvm::SmallVector<int64_t> low;
  llvm::SmallVector<int64_t> high;
  for (int lane = 0; lane < half; ++lane) {
    low.append({lane, b.lanes() + lane});
    high.append({half + lane, b.lanes() + half + lane});
  }
  for (int width = 1; width < b.lanes(); width *= 2) {
    Values next;
    for (int i = 0; i < half; ++i) {
      next.push_back(b.Shuffle(vectors[i], vectors[i + half], low));
      next.push_back(b.Shuffle(vectors[i], vectors[i + half], high));
    }
    vectors = next;
  }
  return vectors;
}

void CallTranspose(Builder& b, ir::DType dtype, Value tile, Value destination, int64_t stride) {
  const std::string name = absl::StrCat("transpose_", ir::stringifyDType(dtype).str(), "_", stride);
  const mlir::Type type = MemoryType(b, dtype);
  b.CallPrivate(name, {tile, destination}, [&](ValueRange pointers) {
    Values rows;
    for (int i = 0; i < b.lanes(); ++i) {
      rows.push_back(b.Load(b.VectorOf(type), b.Address(pointers[0], type, i * b.lanes())));
    }
    int64_t offset = 0;
    for (Value column : Transpose(b, rows)) {
      b.Store(column, b.Address(pointers[1], type, offset));
      offset += stride;
    }
  });
}

Value CountOf(Body& body, const TileSide& side) {
  return body.b.Min(body.b.Sub(body.at.Emit(side.extent), side.first), body.b.lanes());
}

Value MaskOf(Body& body, const TileSide& side) {
  if (body.at.facts().DivisorOf(side.extent) % body.b.lanes() == 0) return {};
  return body.b.FirstLanes(CountOf(body, side));
}

// Runs `row` for the first `count` values of `across` in the tile, with the lanes along `along`.
void ForRowsOfTile(Body& body, const TileSide& across, const TileSide& along, Value count,
                   llvm::function_ref<void(Value)> row) {
  const Value mask = MaskOf(body, along);
  body.at.For(0, count, 1, [&](Value i) {
    body.at.Bind(across.variable, body.b.Add(across.first, i));
    body.at.BindLanes(along.variable, along.first, mask);
    row(i);
  });
}

}  // namespace

void EmitTransposedTile(Body& body, const TileElements& elements, const TileSide& read,
                        const TileSide& written, Value destination, int64_t stride) {
  Builder& b = body.b;
  const mlir::Type type = MemoryType(b, elements.dtype);
  const int64_t length = b.lanes() * elements.group;
  const Value tile = b.StackArray(type, b.lanes() * length);
  for (int64_t within = 0; within < length; within += b.lanes()) {
    const auto store = [&](Value i, Value row) {
      b.Store(b.Splat(row), b.Address(tile, type, b.Add(b.Mul(i, length), within)));
    };
    const TileSide part = {read.variable, read.extent, b.Add(read.first, within)};
    const Value count =
        b.Select(b.Less(part.first, body.at.Emit(read.extent)), CountOf(body, written), 0);
    ForRowsOfTile(body, written, part, count, [&](Value i) {
      const Value row = elements.compute();
      store(i, body.at.mask() ? b.Select(body.at.mask(), row, 0) : row);
    });
    b.For(count, b.lanes(), 1, [&](Value i) { store(i, b.Constant(0, type)); });
  }
  CallTranspose(b, elements.group == 1 ? elements.dtype : ir::DType::kI32, tile, destination,
                stride);
}

Value CombineEachVector(Builder& b, Value vectors, mlir::Type element, Binary op) {
  const mlir::Type type = b.VectorOf(element);
  Values parts;
  llvm::SmallVector<int64_t> even;
  llvm::SmallVector<int64_t> odd;
  for (int64_t i = 0; i < b.lanes(); ++i) {
    parts.push_back(b.Load(type, b.Address(vectors, type, i)));
    even.push_back(2 * i);
    odd.push_back(2 * i + 1);
  }
  while (parts.size() > 1) {
    Values next;
    for (size_t i = 0; i < parts.size(); i += 2) {
      next.push_back(b.Apply(op, b.Shuffle(parts[i], parts[i + 1], even),
                             b.Shuffle(parts[i], parts[i + 1], odd)));
    }
    parts = next;
  }
  return parts.front();
}

std::optional<Transposition> FindTransposition(ir::FusionOp fusion, ir::Indexing& indexing) {
  const mlir::ValueRange values = fusion.getBody()->getTerminator()->getOperands();
  if (values.size() != 1) return std::nullopt;
  const Value value = values.front();
  // A reshape after the transpose may have joined the two sides with other axes.
  std::vector<llvm::ArrayRef<Expr>> shapes = {ir::DimsOf(value)};
  for (auto transpose : fusion.getBody()->getOps<ir::TransposeOp>()) {
    if (indexing.facts().SameElementCount(ir::DimsOf(transpose), shapes.front()))
      shapes.push_back(ir::DimsOf(transpose));
  }
  for (const llvm::ArrayRef<Expr> dims : shapes) {
    const std::optional<int64_t> axis = FindTransposedAxis(value, dims, indexing);
    if (!axis) continue;
    Transposition found = {dims.vec(), *axis};
    // Longer sides have fewer tiles that are not full.
    for (const int64_t side : {found.axis, InnermostAxis(dims)}) {
      for (int64_t outer = side - 1; outer >= 0 && outer != found.axis; --outer) {
        shape::Dims joined = found.dims;
        joined[side] = joined[side] * std::exchange(joined[outer], indexing.Constant(1));
        const ir::Index index = indexing.NewIndex(joined);
        const ir::Element element = {value, indexing.Reshape(index, joined, ir::DimsOf(value))};
        if (!AreEvenlySpaced(fusion::ReadsToUse(element, indexing), index[side], indexing)) break;
        found.dims = joined;
      }
    }
    return found;
  }
  return std::nullopt;
}

// An item is a strip of tiles along the innermost axis.
void AddTranspose(VersionBuilder& version, Value value, const Transposition& transposition) {
  version.AddLaunch([&](Body& body) -> Work {
    Builder& b = body.b;
    const auto& [dims, axis] = transposition;
    const int64_t innermost = InnermostAxis(dims);
    // The items go through both sides a block at a time, so that what they share stays in cache.
    shape::Dims items = dims;
    items[axis] = body.indexing.Constant(1);
    items[innermost] = body.at.facts().Simplify(shape::CeilDiv(dims[innermost], kLongestStrip));
    items.push_back(shape::CeilDiv(dims[axis], b.lanes()));
    const Expr count = body.indexing.Product(items);
    const Expr item = body.indexing.NewVariable(count);
    ir::Index index = body.indexing.Reshape(item, count, items);
    const Expr strip = index.back();
    const Expr block = index[innermost];
    index.pop_back();
    TileSide read = {index[axis] = body.indexing.NewVariable(dims[axis]), dims[axis]};
    TileSide written = {index[innermost] = body.indexing.NewVariable(dims[innermost]),
                        dims[innermost]};
    const ir::Element element = {value, body.indexing.Reshape(index, dims, ir::DimsOf(value))};
    const mlir::Type type = MemoryType(b, ir::DTypeOf(value));
    const Value tile = b.StackArray(type, b.lanes() * b.lanes());
    const TileElements elements = {
        ir::DTypeOf(value), 1,
        [&] { return ToMemory(b, body.emitter.Use(element), ir::DTypeOf(value)); }};

    body.at.ForEach(item, body.begin, body.end, [&] {
      read.first = body.at.Emit(strip * b.lanes());
      const Value begin = body.at.Emit(block * kLongestStrip);
      // Divisions are done once here, and not for each row of each tile.
      for (auto [i, coordinate] : llvm::enumerate(index)) {
        if (std::cmp_not_equal(i, axis) && std::cmp_not_equal(i, innermost))
          body.at.Emit(coordinate);
      }
      body.at.For(begin, b.Min(b.Add(begin, kLongestStrip), body.at.Emit(written.extent)),
                  b.lanes(), [&](Value first) {
                    written.first = first;
                    EmitTransposedTile(body, elements, read, written, tile, b.lanes());
                    ForRowsOfTile(body, read, written, CountOf(body, read), [&](Value i) {
                      const Value row =
                          b.Load(b.VectorOf(type), b.Address(tile, type, b.Mul(i, b.lanes())));
                      body.emitter.Store(element, FromMemory(b, row, ir::DTypeOf(value)));
                    });
                  });
    });
    return {count, version.CyclesFor(shape::Min(written.extent, kLongestStrip) * (2 * b.lanes()))};
  });
}

}  // namespace pliant::codegen::cpu
