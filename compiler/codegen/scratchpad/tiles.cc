#include "compiler/codegen/scratchpad/tiles.h"

#include <algorithm>
#include <bit>

#include "compiler/codegen/elements/arithmetic.h"
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/scratchpad/lowering/spelling.h"
#include "ral/scratchpad/instructions.h"

namespace pliant::codegen::scratchpad {
namespace {

using shape::Expr;

// An element of a usual kernel takes up to so much of the unified buffer, for all its values.
constexpr int64_t kBytesForElement = 192;
// The same for a matmul's tile, with its operands' slots.
constexpr int64_t kBytesForSum = 64;
// A longer instruction would only make the first tile wait longer.
constexpr int64_t kMostElements = 32768;

}  // namespace

// Each of A, B and C has two slots.
TileSizes::TileSizes(const ral::scratchpad::Chip& chip, int64_t divisor)
    : elements(std::min<int64_t>(kMostElements,
                                 std::bit_floor<uint64_t>(chip.unified / kBytesForElement)) /
               divisor),
      side(chip.array),
      panel_bytes(chip.unified / 4 / divisor) {
  const auto half = [](int64_t bytes) {
    return bytes / 2 / ral::scratchpad::kBlockBytes * ral::scratchpad::kBlockBytes / kSumBytes;
  };
  const int64_t most =
      std::min({half(chip.a), half(chip.c), chip.unified / kBytesForSum / divisor});
  while (side * side > std::min(most, half(chip.b))) --side;
  // With twice as many rows as the array has, each square of B has time to be fed.
  rows = std::min(most, std::max(kMostElements, 2 * side * chip.array)) / side;
}

void Tiles::Each(Number rows, Number columns, Most most,
                 llvm::function_ref<void(Value, Value)> element) {
  b.If(b.Less(0, b.Min(rows, columns)), [&] {
    const Coordinates::Scope scope(at);
    auto each = b.Create<EachOp>(b.Constant(rows, b.I64()), b.Constant(columns, b.I64()), most);
    mlir::Block& block = each.getBodyRegion().emplaceBlock();
    const Value row = block.addArgument(b.I64(), each.getLoc());
    const Value column = block.addArgument(b.I64(), each.getLoc());
    b.Within(block, [&] { element(row, column); });
  });
}

void Tiles::ForEachPart(Number count, Number size, llvm::function_ref<void(Value, Value)> part) {
  at.For(0, b.CeilDiv(b.Constant(count, b.I64()), size), 1, [&](Value number) {
    const Value first = b.Mul(number, size);
    part(first, b.Min(b.Sub(count, first), size));
  });
}

Expr Tiles::LinesInTile(Expr length) const {
  return shape::Max(shape::FloorDiv(sizes.elements, shape::Max(length, 1)), 1);
}

Tiles::Most Tiles::MostFor(Expr lines, Expr length) const {
  const auto most = [&](Expr size) {
    return std::clamp<int64_t>(at.facts().RangeOf(size).max, 1, sizes.elements);
  };
  const int64_t rows = std::min(most(lines), most(LinesInTile(length)));
  return {rows, most(length), std::min(rows * most(length), sizes.elements)};
}

void Tiles::Sweep(const shape::Dims& extents, const ir::Index& position,
                  llvm::function_ref<void()> element) {
  ForEachPart(
      at.Emit(extents[0]), at.Emit(LinesInTile(extents[1])), [&](Value first_row, Value rows) {
        ForEachPart(at.Emit(extents[1]), sizes.elements, [&](Value first_column, Value columns) {
          Each(rows, columns, MostFor(extents[0], extents[1]), [&](Value row, Value column) {
            at.Bind(position[0], b.Add(first_row, row));
            at.Bind(position[1], b.Add(first_column, column));
            element();
          });
        });
      });
}

Value Tiles::NewBuffer(int64_t elements, ir::DType dtype) {
  return b.Create<BufferOp>(Space::kUnified, elements * ir::ByteSize(dtype));
}

// What follows takes it from its tile, since its place may be in device memory.
void Tiles::Produce(const ir::Element& element) {
  const Value value = emitter.Compute(element);
  emitter.Store(element, value);
  at.Remember(element.value, element.index, RoundTo(b, value, ir::DTypeOf(element.value)));
}

void Tiles::ReduceRows(ir::ReduceOp reduce, Value rows, Expr all_rows,
                       llvm::function_ref<ir::Index(Value)> bind) {
  constexpr const char* kOpcodes[] = {"add.", "mul.", "min.",
                                      "max."};  // As ir::ReduceKind has them
  const Reducer reducer = {reduce.getKind(), ir::DTypeOf(reduce)};
  const mlir::Type type = RegisterType(b, reducer.dtype);
  const Expr length = indexing.Product(ir::ReducedDims(reduce));
  const Most most = MostFor(all_rows, length);
  const Value totals = NewBuffer(most[0], reducer.dtype);
  const auto for_each_total = [&](llvm::function_ref<void(Value row, Value total)> action) {
    Each(rows, 1, {most[0], 1, most[0]},
         [&](Value row, Value /*column*/) { action(row, b.Address(totals, type, row)); });
  };
  for_each_total([&](Value /*row*/, Value total) { b.Store(reducer.Identity(b), total); });
  ForEachPart(at.Emit(length), sizes.elements, [&](Value first, Value columns) {
    Each(rows, columns, most, [&](Value row, Value column) {
      const Expr step = indexing.NewVariable(length);
      at.Bind(step, b.Add(first, column));
      const Value term =
          emitter.Use({reduce.getInput(), indexing.ReducedIndex(reduce, bind(row), step, length)});
      b.Create<CombineOp>(kOpcodes[static_cast<int>(reducer.kind)] +
                              TypeName(type, ir::IsSignedInteger(reducer.dtype)),
                          term, b.Address(totals, type, row));
    });
  });
  for_each_total(
      [&](Value row, Value total) { emitter.Store({reduce, bind(row)}, b.Load(type, total)); });
}

void AddTiles(VersionBuilder& version, const TileSizes& sizes,
              llvm::function_ref<void(Tiles&)> schedule) {
  version.AddLaunch([&](Body& body) -> Work {
    Tiles tiles(body, sizes);
    schedule(tiles);
    return {body.indexing.Constant(1), body.indexing.Constant(1)};
  });
}

}  // namespace pliant::codegen::scratchpad
