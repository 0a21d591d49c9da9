// The schedules that need no array.
#include "compiler/codegen/elements/element_types.h"
#include "compiler/codegen/scratchpad/schedules.h"

namespace pliant::codegen::scratchpad {
namespace {

using shape::Expr;

Expr CountOf(Value value) { return ir::TypeOf(value).elementCount(); }

// A variable below `extent` that has `value` in this scope.
Expr Bound(Tiles& tiles, Expr extent, Value value) {
  const Expr variable = tiles.indexing.NewVariable(extent);
  tiles.at.Bind(variable, value);
  return variable;
}

ir::Element ElementOf(const Tiles& tiles, Value value, const ir::Index& index,
                      const shape::Dims& extents) {
  return {value, tiles.indexing.Reshape(index, extents, ir::DimsOf(value))};
}

Value Where(Tiles& tiles, Value condition, llvm::function_ref<Value()> then, Value otherwise) {
  const auto scoped = [&] {
    const Coordinates::Scope scope(tiles.at);
    return then();
  };
  return tiles.b.If(condition, scoped, [&] { return otherwise; });
}

}  // namespace

void SweepValues(Tiles& tiles, mlir::ValueRange values) {
  const codegen::Space space = ChooseLoopSpace(tiles.indexing, values);
  tiles.Sweep(space.extents, space.position, [&] {
    for (const Value value : values) tiles.Produce(space.ElementOf(value, tiles.indexing));
  });
}

void SweepReduction(Tiles& tiles, ir::ReduceOp reduce) {
  if (!AsRowReduction(reduce)) return SweepValues(tiles, reduce.getResult());
  const Expr count = CountOf(reduce);
  const Expr length = tiles.indexing.Product(ir::ReducedDims(reduce));
  tiles.ForEachPart(
      tiles.at.Emit(count), tiles.at.Emit(tiles.LinesInTile(length)), [&](Value first, Value rows) {
        tiles.ReduceRows(reduce, rows, count, [&](Value row) {
          return ElementOf(tiles, reduce, {Bound(tiles, count, tiles.b.Add(first, row))}, {count})
              .index;
        });
      });
}

// A tile holds one position of many lines.
void SweepScan(Tiles& tiles, ir::ScanOp scan) {
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(scan);
  const Expr outer = tiles.indexing.Product(dims.take_front(scan.getAxis()));
  const Expr inner = tiles.indexing.Product(dims.drop_front(scan.getAxis() + 1));
  const shape::Dims extents = {outer, dims[scan.getAxis()], inner};
  const ir::Index index = tiles.indexing.NewIndex(extents);
  tiles.Sweep({outer, inner}, {index[0], index[2]}, [&] {
    tiles.emitter.StoreScan(scan, ElementOf(tiles, scan, index, extents).index, index[1]);
  });
}

// Each tensor is seen as [lines, rows, width].
void SweepAppend(Tiles& tiles, ir::AppendOp append) {
  Builder& b = tiles.b;
  const int64_t axis = append.getAxis();
  const shape::Dims before = ir::DimsOf(append).take_front(axis);
  const Expr lines = tiles.indexing.Product(before);
  const Expr width = tiles.indexing.Product(ir::DimsOf(append).drop_front(axis + 1));
  const auto rows_of = [&](Value tensor) { return ir::DimsOf(tensor)[axis]; };
  const shape::Dims extents = {lines * rows_of(append), width};
  const ir::Index position = tiles.indexing.NewIndex(extents);
  tiles.Sweep(extents, position, [&] {
    const ir::Index line_and_row =
        tiles.indexing.Reshape(position[0], extents[0], {lines, rows_of(append)});
    const auto use = [&](Value tensor, Value row) {
      const ir::Index index = {line_and_row[0], Bound(tiles, rows_of(tensor), row), position[1]};
      return tiles.emitter.Use(ElementOf(tiles, tensor, index, {lines, rows_of(tensor), width}));
    };
    ir::Index of_start = tiles.indexing.Reshape(line_and_row[0], lines, before);
    of_start.resize(ir::TypeOf(append.getStarts()).rank());
    const Value start = b.Min(b.Max(tiles.emitter.Use({append.getStarts(), of_start}), 0),
                              tiles.at.Emit(shape::Min(append.getHeld(), append.getLength())));
    const Value row = tiles.at.Emit(line_and_row[1]);
    const Value added = b.Sub(row, start);
    const Value is_added =
        b.And(b.Test(Compare::kLtU, added, tiles.at.Emit(rows_of(append.getRows()))),
              b.Less(row, tiles.at.Emit(append.getLength())));
    const Value zero = b.Constant(0, RegisterType(b, ir::DTypeOf(append)));
    const Value later = Where(tiles, is_added, [&] { return use(append.getRows(), added); }, zero);
    tiles.emitter.Store(
        ElementOf(tiles, append, position, extents),
        Where(tiles, b.Less(row, start), [&] { return use(append.getInput(), row); }, later));
  });
}

void SweepInputOf(Tiles& tiles, ir::ScatterOp scatter) {
  const shape::Dims extents = {tiles.indexing.Constant(1), CountOf(scatter)};
  const ir::Index position = tiles.indexing.NewIndex(extents);
  tiles.Sweep(extents, position, [&] {
    tiles.emitter.Store(ElementOf(tiles, scatter, position, extents),
                        tiles.emitter.Use(ElementOf(tiles, scatter.getInput(), position, extents)));
  });
}

// The tiles, and the elements of each, are stored in order, so the last update of an element stays.
void SweepUpdatesOf(Tiles& tiles, ir::ScatterOp scatter) {
  Builder& b = tiles.b;
  const Value positions = scatter.getPositions();
  const Expr run = tiles.indexing.Product(
      ir::DimsOf(scatter.getUpdates()).drop_front(ir::TypeOf(positions).rank()));
  const shape::Dims extents = {CountOf(positions), run};
  const ir::Index update = tiles.indexing.NewIndex(extents);
  tiles.Sweep(extents, update, [&] {
    const Value target =
        b.Add(tiles.emitter.Use(ElementOf(tiles, positions, {update[0]}, {extents[0]})),
              tiles.at.Emit(update[1]));
    const Value value = tiles.emitter.Use(ElementOf(tiles, scatter.getUpdates(), update, extents));
    tiles.emitter.Store(
        ElementOf(tiles, scatter, {Bound(tiles, CountOf(scatter), target)}, {CountOf(scatter)}),
        value);
  });
}

}  // namespace pliant::codegen::scratchpad
