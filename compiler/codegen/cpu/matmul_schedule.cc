#include "compiler/codegen/cpu/matmul_schedule.h"

#include "compiler/codegen/cpu/direct_product.h"
#include "compiler/codegen/cpu/panel_product.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using shape::Expr;

// Enough rows that fetching a band costs little beside using it.
constexpr int64_t kRowsInBlock = 192;
// The fewest rows that are worth a thread's fetching a band of weights.
constexpr int64_t kRowsInSlice = 24;

// A section's part of the launch's range, numbered from the section's first item.
struct Items {
  Items(Body& body, Expr offset, Expr count)
      : begin(body.b.Max(body.b.Sub(body.begin, body.at.Emit(offset)), 0)),
        end(body.b.Min(body.b.Sub(body.end, body.at.Emit(offset)), body.at.Emit(count))) {}

  Value begin, end;
};

// Enters the block of rows that the `number`-th band in the section belongs to, and returns the
// band's number within the block.
Value EnterBlock(Body& body, RowBlocks& rows, const Bands& bands, Value number) {
  const Value per_block = body.b.Max(body.at.Emit(bands.count()), 1);
  rows.Enter(body.b.Apply(Binary::kDivU, number, per_block));
  return body.b.Apply(Binary::kRemU, number, per_block);
}

Work EmitDirectSection(Body& body, RowBlocks& rows, Bands& bands, Expr first_item) {
  const Work work = {rows.count() * bands.count(), bands.Cycles(rows.most_rows())};
  const Items items(body, first_item, work.items);
  body.b.For(items.begin, items.end, 1, [&](Value item) {
    const Coordinates::Scope scope(body.at);
    EmitDirectProduct(body, bands, EnterBlock(body, rows, bands, item));
  });
  return work;
}

// Slices give many threads something to share. A thread multiplies all that it has of one band
// together, so they cost a few threads nothing. No sum depends on which slices go together.
Work EmitPanelSection(Body& body, RowBlocks& rows, Bands& bands, Expr first_item, int prefetches) {
  Builder& b = body.b;
  PanelProduct product(body, bands, prefetches);
  const bool is_weight = bands.matmul().getPacked();
  const Value packed =
      is_weight ? Value() : body.ReserveScratch(product.band_size(), ir::DType::kF32);
  const Expr slice_count =
      is_weight
          ? body.at.facts().Simplify(shape::Max(shape::FloorDiv(rows.most_rows(), kRowsInSlice), 1))
          : body.indexing.Constant(1);
  const Work work = {rows.count() * bands.count() * slice_count,
                     bands.Cycles(shape::FloorDiv(rows.most_rows(), slice_count))};

  const Items items(body, first_item, work.items);
  const Value slices = body.at.Emit(slice_count);
  const Value first = b.Apply(Binary::kDivU, items.begin, slices);
  const Value end = b.Select(b.Less(items.begin, items.end), b.CeilDiv(items.end, slices), first);
  b.For(first, end, 1, [&](Value number) {
    const Coordinates::Scope scope(body.at);
    const Value band = EnterBlock(body, rows, bands, number);
    const auto tile_at = [&](Value item) {
      const Value slice = b.Min(b.Max(b.Sub(item, b.Mul(number, slices)), 0), slices);
      return b.Apply(Binary::kDivU, b.Mul(slice, rows.tile_count), slices);
    };
    const Value first_tile = tile_at(items.begin);
    b.If(b.Or(b.Equal(band, 0), b.Equal(number, first)), [&] { product.LocateRows(); });
    if (!is_weight) product.Pack(band, packed);
    product.Multiply(band, is_weight ? product.WeightBand(band) : packed,
                     {first_tile, b.Sub(tile_at(items.end), first_tile)});
  });
  return work;
}

// Emits the section's items, which are numbered from `first_item`.
Work EmitSection(Body& body, fusion::Section section, Expr first_item, int prefetches) {
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(section.matmul).drop_back();
  RowBlocks rows(body, {body.indexing.Product(dims.drop_back()), dims.back()}, kRowsInBlock);
  Bands bands(body, section, rows);
  return IsDirect(bands, body.at.facts())
             ? EmitDirectSection(body, rows, bands, first_item)
             : EmitPanelSection(body, rows, bands, first_item, prefetches);
}

}  // namespace

void AddMatmul(VersionBuilder& version, llvm::ArrayRef<fusion::Section> sections, int prefetches) {
  version.AddLaunch([&](Body& body) {
    Work all = {body.indexing.Constant(0), body.indexing.Constant(0)};
    for (const fusion::Section& section : sections) {
      const Work own = EmitSection(body, section, all.items, prefetches);
      all = {all.items + own.items, shape::Max(all.cycles_per_item, own.cycles_per_item)};
    }
    return all;
  });
}

}  // namespace pliant::codegen::cpu
