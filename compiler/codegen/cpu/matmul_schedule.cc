#include "compiler/codegen/cpu/matmul_schedule.h"

#include "compiler/codegen/cpu/panel_product.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using shape::Expr;

// Enough rows that fetching a panel costs little beside using it.
constexpr int64_t kRowsInBlock = 192;

// Emits the section's items, which are numbered from `first_item`.
Work EmitSection(Body& body, fusion::Section section, Expr first_item, int prefetches) {
  Builder& b = body.b;
  const llvm::ArrayRef<Expr> dims = ir::DimsOf(section.matmul).drop_back();
  RowBlocks rows(body, {body.indexing.Product(dims.drop_back()), dims.back()}, kRowsInBlock);
  PanelProduct product(body, section, rows, prefetches);
  const bool is_weight = section.matmul.getPacked();
  const Value packed =
      is_weight ? Value() : body.ReserveScratch(product.panel_size(), ir::DType::kF32);

  const Expr items = rows.count() * product.panel_count();
  const Value offset = body.at.Emit(first_item);
  const Value panels = b.Max(body.at.Emit(product.panel_count()), 1);
  const Value first = b.Max(b.Sub(body.begin, offset), 0);
  b.For(first, b.Min(b.Sub(body.end, offset), body.at.Emit(items)), 1, [&](Value item) {
    const Coordinates::Scope scope(body.at);
    rows.Enter(b.Apply(Binary::kDivU, item, panels));
    const Value panel = b.Apply(Binary::kRemU, item, panels);
    b.If(b.Or(b.Equal(panel, 0), b.Equal(item, first)), [&] { product.LocateRows(); });
    if (!is_weight) product.Pack(panel, packed);
    product.Multiply(panel, is_weight ? product.WeightPanel(panel) : packed);
  });
  return {items, product.CyclesPerPanel()};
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
