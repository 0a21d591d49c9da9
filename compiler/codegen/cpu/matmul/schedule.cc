#include <vector>

#include "compiler/codegen/cpu/matmul/direct_product.h"
#include "compiler/codegen/cpu/matmul/matrix_tile.h"
#include "compiler/codegen/cpu/matmul/panel_product.h"
#include "compiler/codegen/cpu/schedules.h"

namespace pliant::codegen::cpu {
namespace {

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

struct SectionPlan {
  fusion::Section section;
  ProductForm form;
  // Where the workspace has a LeftRow for each row, or null.
  Expr left_rows;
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
  body.at.For(items.begin, items.end, 1, [&](Value item) {
    EmitDirectProduct(body, bands, EnterBlock(body, rows, bands, item));
  });
  return work;
}

// Slices give many threads something to share. A thread multiplies all that it has of one band
// together, so they cost a few threads nothing. No sum depends on which slices go together.
Work EmitPanelSection(Body& body, RowBlocks& rows, Bands& bands, Expr first_item, int prefetches,
                      Value left_rows) {
  Builder& b = body.b;
  PanelProduct product(body, bands, prefetches, left_rows);
  const bool is_weight = bands.matmul().getPacked();
  const Value packed =
      is_weight ? Value() : body.ReserveScratch(product.panels().band_size(), ir::DType::kU8);
  const Expr most_slices =
      shape::FloorDiv(rows.most_rows(), std::max(kRowsInSlice, bands.tiles.height));
  const Expr slice_count =
      is_weight ? body.at.facts().Simplify(shape::Max(most_slices, 1)) : body.indexing.Constant(1);
  const Work work = {rows.count() * bands.count() * slice_count,
                     bands.Cycles(shape::FloorDiv(rows.most_rows(), slice_count))};

  const Items items(body, first_item, work.items);
  const Value slices = body.at.Emit(slice_count);
  const Value first = b.Apply(Binary::kDivU, items.begin, slices);
  const Value end = b.CeilDiv(items.end, slices);
  const auto multiply = [&](Value number) {
    const Coordinates::Scope scope(body.at);
    const Value band = EnterBlock(body, rows, bands, number);
    const auto tile_at = [&](Value item) {
      const Value slice = b.Min(b.Max(b.Sub(item, b.Mul(number, slices)), 0), slices);
      return b.Apply(Binary::kDivU, b.Mul(slice, bands.tiles.Count()), slices);
    };
    const Value first_tile = tile_at(items.begin);
    const Share own = {first_tile, b.Sub(tile_at(items.end), first_tile)};
    b.If(b.Or(b.Equal(band, 0), b.Equal(number, first)), [&] {
      const Value has_more_bands = b.Less(b.Add(number, 1), end);
      product.LocateRows({b.Select(has_more_bands, 0, own.first),
                          b.Select(has_more_bands, bands.tiles.Count(), own.count)});
    });
    if (!is_weight) product.panels().Pack(band, packed);
    product.Multiply(band, is_weight ? product.panels().WeightBand(band) : packed, own);
  };
  b.If(b.Less(items.begin, items.end), [&] {
    const Coordinates::Scope scope(body.at);
    WithMatrixRegisters(b, bands.form.UsesMatrices(), body.at.Emit(rows.extents[1]),
                        [&] { b.For(first, end, 1, multiply); });
  });
  return work;
}

// Emits the section's items, which are numbered from `first_item`.
Work EmitSection(Body& body, SectionPlan plan, Expr first_item, int prefetches) {
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(plan.section.matmul).drop_back();
  RowBlocks rows(body, {body.indexing.Product(dims.drop_back()), dims.back()}, kRowsInBlock);
  Bands bands(body, plan.section, rows);
  if (IsDirect(plan.section.matmul, body.at.facts())) {
    return EmitDirectSection(body, rows, bands, first_item);
  }
  return EmitPanelSection(body, rows, bands, first_item, prefetches,
                          plan.left_rows ? body.InWorkspace(plan.left_rows) : Value());
}

// All threads then share one copy. Windows overlap, so each thread copies those of its own block.
bool IsCopiedAhead(ir::MatmulOp matmul, const ProductForm& form, ir::Indexing& indexing) {
  if (IsDirect(matmul, indexing.facts()) || IsReadInPlace(matmul, form, indexing)) return false;
  const std::optional<fusion::LhsAccess> access = fusion::FindLhsAccess(matmul.getLhs(), indexing);
  return access && access->is_strided;
}

bool HaveOneCopy(SectionPlan a, SectionPlan b, ir::Indexing& indexing) {
  const Value lhs = a.section.matmul.getLhs();
  const Value other = b.section.matmul.getLhs();
  if (lhs.getType() != other.getType() || a.form.instruction->lhs != b.form.instruction->lhs ||
      a.form.lhs_block != b.form.lhs_block || a.form.Granule() != b.form.Granule()) {
    return false;
  }
  const ir::Index index = indexing.NewIndex(ir::DimsOf(lhs));
  const ir::Element x = indexing.ThroughViews({lhs, index});
  const ir::Element y = indexing.ThroughViews({other, index});
  return x.value == y.value && x.index == y.index;
}

// An item is one row. Returns their place in the workspace.
Expr AddLeftRows(VersionBuilder& version, ir::MatmulOp matmul, const ProductForm& form) {
  const LeftRow layout(matmul, form);
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(matmul).drop_back();
  const Expr count = ir::Indexing(version.facts()).Product(dims);
  const Expr place = version.workspace().Reserve(count * layout.end, ir::DType::kU8);
  version.AddLaunch([&](Body& body) -> Work {
    LeftRowWriter writer(body, matmul, form);
    const Expr row = body.indexing.NewVariable(count);
    body.at.ForEach(row, body.begin, body.end, [&] {
      writer.Write(body.indexing.Reshape(row, count, dims),
                   body.InWorkspace(place + row * layout.end));
    });
    const int64_t cycles_for_vector = form.lhs_block == 0 ? 2 : 8;
    return {count, shape::CeilDiv(layout.depth, body.b.lanes()) * cycles_for_vector};
  });
  return place;
}

}  // namespace

void AddMatmul(VersionBuilder& version, llvm::ArrayRef<fusion::Section> sections, int prefetches) {
  ir::Indexing indexing(version.facts());
  std::vector<SectionPlan> plans;
  for (const fusion::Section& section : sections) {
    SectionPlan plan = {section, ChooseForm(section.matmul, version.target())};
    if (IsCopiedAhead(section.matmul, plan.form, indexing)) {
      const auto same = llvm::find_if(plans, [&](const SectionPlan& earlier) {
        return earlier.left_rows && HaveOneCopy(earlier, plan, indexing);
      });
      plan.left_rows =
          same != plans.end() ? same->left_rows : AddLeftRows(version, section.matmul, plan.form);
    }
    plans.push_back(plan);
  }
  version.AddLaunch([&](Body& body) {
    Work all = {body.indexing.Constant(0), body.indexing.Constant(0)};
    for (const SectionPlan& plan : plans) {
      const Work own = EmitSection(body, plan, all.items, prefetches);
      all = {all.items + own.items, shape::Max(all.cycles_per_item, own.cycles_per_item)};
    }
    return all;
  });
}

}  // namespace pliant::codegen::cpu
