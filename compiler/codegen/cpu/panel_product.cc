#include "compiler/codegen/cpu/panel_product.h"

#include <algorithm>

#include "compiler/codegen/cpu/sweep.h"
#include "compiler/codegen/cpu/transpose.h"
#include "compiler/codegen/element_types.h"
#include "llvm/Support/MathExtras.h"
#include "shape_analysis/substitute.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using shape::Expr;

// Steps along K that are summed by themselves, which limits rounding error, and whose part of a
// panel stays cached while all the rows of a block use it. Other sizes from 128 to 512 are as fast,
// but this one rounds most like ONNX Runtime where a sum is ill-conditioned.
constexpr int64_t kDepthOfBlock = 256;
static_assert(kDepthOfBlock * 255 * 255 <= 1 << 24,
              "an integer matmul's blocks must be exact in f32");
constexpr int64_t kCacheLine = 64;

struct Share {
  Value first;
  Value count;
};

// The `part`-th of `parts` shares of `total` that differ by at most one.
Share EvenShare(Builder& b, Value total, Value parts, Value part) {
  const Value least = b.Apply(Binary::kDivU, total, parts);
  const Value extra = b.Apply(Binary::kRemU, total, parts);
  return {b.Add(b.Mul(part, least), b.Min(part, extra)),
          b.Add(least, b.Convert(b.Less(part, extra), b.I64(), false))};
}

Expr BlockCount(Expr extent, int64_t most, const shape::ConstraintGraph& facts) {
  if (facts.RangeOf(extent).max <= most) return facts.context().Constant(1);
  return shape::Max(shape::CeilDiv(extent, most), 1);
}

Expr RunLength(ir::MatmulOp matmul, ir::Indexing& indexing) {
  const std::optional<fusion::LhsAccess> access = fusion::FindLhsAccess(matmul.getLhs(), indexing);
  // Fusion proved that the offset separates. A version's further facts may give it a form in which
  // that does not show, and runs of one column are right in any case.
  return access ? access->run_length : indexing.Constant(1);
}

// `expr` with each variable that is not already 0 replaced.
Expr Replace(Expr expr, std::initializer_list<std::pair<Expr, Expr>> replacements) {
  shape::Substitution substitution;
  for (const auto& [variable, value] : replacements) {
    if (!variable.constant()) substitution[variable] = value;
  }
  return shape::Substitute(expr, substitution);
}

int64_t PanelStride(ir::MatmulOp matmul, const Body& body) {
  const int64_t widest = body.at.facts().RangeOf(ir::DimsOf(matmul).back()).max;
  if (matmul.getPacked() || widest >= kPanelWidth) return kPanelWidth;
  return static_cast<int64_t>(llvm::alignTo(std::max<int64_t>(widest, 1), body.target.lanes));
}

}  // namespace

RowBlocks::RowBlocks(Body& body, const shape::Dims& extents, int64_t most_rows)
    : extents(extents),
      matrix(body.indexing.NewVariable(extents[0])),
      row(body.indexing.NewVariable(extents[1])),
      body_(body),
      most_rows_(most_rows),
      per_matrix_(body.at.facts().Simplify(shape::CeilDiv(extents[1], most_rows))) {}

std::set<int64_t> RowBlocks::TileHeights() const {
  const shape::Range range = body_.at.facts().RangeOf(extents[1]);
  std::set<int64_t> heights;
  // Where there are several blocks, each is at least half full.
  const int64_t least = range.max > most_rows_ ? std::min(range.min, most_rows_ / 2) : range.min;
  for (int64_t rows = std::max<int64_t>(least, 1); rows <= std::min(range.max, most_rows_);
       ++rows) {
    const int64_t tiles = llvm::divideCeil(rows, body_.target.tile_rows);
    heights.insert({rows / tiles, (rows + tiles - 1) / tiles});
  }
  return heights;
}

void RowBlocks::Enter(Value block) {
  Builder& b = body_.b;
  const Value blocks = b.Max(body_.at.Emit(per_matrix_), 1);
  body_.at.Bind(matrix, b.Apply(Binary::kDivU, block, blocks));
  const Share share =
      EvenShare(b, body_.at.Emit(extents[1]), blocks, b.Apply(Binary::kRemU, block, blocks));
  first_row = share.first;
  row_count = share.count;
}

PanelProduct::PanelProduct(Body& body, const fusion::Section& section, const RowBlocks& rows,
                           int prefetches)
    : body_(body),
      b_(body.b),
      section_(section),
      rows_(rows),
      prefetches_(section_.matmul.getPacked() ? prefetches : 0),
      depth_(ir::DimsOf(section_.matmul.getLhs()).back()),
      columns_(ir::DimsOf(section_.matmul).back()),
      run_length_(RunLength(section_.matmul, body.indexing)),
      runs_(run_length_ == depth_ ? body.indexing.Constant(1)
                                  : shape::FloorDiv(depth_, run_length_)),
      blocks_per_run_(BlockCount(run_length_, kDepthOfBlock, body.at.facts())),
      run_(body.indexing.NewVariable(runs_)),
      step_(body.indexing.NewVariable(run_length_)),
      column_(body.indexing.NewVariable(columns_)),
      panel_stride_(PanelStride(section_.matmul, body)) {
  batch_ =
      body.indexing.Reshape(rows.matrix, rows.extents[0], ir::DimsOf(section_.matmul).drop_back(2));
  const ir::Element lhs = body.indexing.ThroughViews(
      {section_.matmul.getLhs(), IndexOf(rows.row, run_ * run_length_ + step_)});
  const Storage& storage = body.emitter.StorageOf(lhs.value);
  lhs_base_ = storage.base;
  lhs_offset_ = storage.OffsetOf(lhs, body.indexing);
  const Expr kept_rows =
      HasOneDepthBlock() ? body.indexing.Constant(body.target.tile_rows) : rows.most_rows();
  sums_ = body.ReserveScratch(kept_rows * kPanelWidth, ir::DTypeOf(section_.matmul));
  row_offsets_ = body.ReserveScratch(rows.most_rows(), ir::DType::kI64);
}

ir::Index PanelProduct::IndexOf(Expr row, Expr column) const {
  ir::Index index = batch_;
  index.insert(index.end(), {row, column});
  return index;
}

// Transposed tiles are written whole, so the depth is rounded up.
Expr PanelProduct::panel_size() const {
  return shape::CeilDiv(depth_, b_.lanes()) * (b_.lanes() * panel_stride_);
}

Expr PanelProduct::CyclesPerPanel() const {
  constexpr int64_t kFmasPerCycle = 2;
  constexpr int64_t kStepsThatEpilogueCosts = 8;
  return (rows_.most_rows() + 1) * (depth_ + kStepsThatEpilogueCosts) *
         std::max<int64_t>(panel_stride_ / b_.lanes() / kFmasPerCycle, 1);
}

TileForm PanelProduct::Form() const {
  TileForm form = {.rows = rows_.TileHeights(), .panel_stride = panel_stride_};
  const shape::Range range = body_.at.facts().RangeOf(columns_);
  const int64_t last = std::min(range.max, range.min + kPanelWidth);
  for (int64_t columns = std::max<int64_t>(range.min, 1); columns <= last; ++columns) {
    form.vectors.insert((columns - 1) % kPanelWidth / b_.lanes() + 1);
  }
  if (range.max >= kPanelWidth) form.vectors.insert(kPanelWidth / b_.lanes());
  const std::optional<Expr> step =
      step_.constant() ? body_.indexing.Constant(1) : shape::StrideAlong(lhs_offset_, step_);
  form.unit_lhs_step = step && step->Is(1);
  form.integer_sums = ir::DTypeOf(section_.matmul->getResult(0)) == ir::DType::kI32;
  form.prefetches = prefetches_;
  return form;
}

void PanelProduct::EnterPanel(Value panel) {
  first_column_ = b_.Mul(panel, kPanelWidth);
  end_column_ = body_.at.facts().DivisorOf(columns_) % kPanelWidth == 0
                    ? b_.Add(first_column_, kPanelWidth)
                    : b_.Min(b_.Add(first_column_, kPanelWidth), body_.at.Emit(columns_));
}

Value PanelProduct::WeightPanel(Value panel) {
  return b_.Address(body_.emitter.StorageOf(section_.matmul.getRhs()).base, b_.F32(),
                    b_.Mul(panel, body_.at.Emit(depth_ * kPanelWidth)));
}

// Lanes past the last column are zero, because stale denormals would slow the FMAs.
void PanelProduct::Pack(Value panel, Value destination) {
  Coordinates& at = body_.at;
  EnterPanel(panel);
  const Expr k = body_.indexing.NewVariable(depth_);
  const ir::Element element = {section_.matmul.getRhs(), IndexOf(k, column_)};
  const auto address = [&](Value step, Value column) {
    return b_.Address(destination, b_.F32(),
                      b_.Add(b_.Mul(step, panel_stride_), b_.Sub(column, first_column_)));
  };
  if (ReadsBetterAlong(element, k, column_, body_.indexing)) {
    b_.For(first_column_, end_column_, b_.lanes(), [&](Value column) {
      const Coordinates::Scope outer(at);
      b_.For(0, at.Emit(depth_), b_.lanes(), [&](Value step) {
        const Coordinates::Scope inner(at);
        EmitTransposedTile(body_, element, {k, depth_, step}, {column_, columns_, column},
                           address(step, column), panel_stride_);
      });
    });
    return;
  }
  at.ForEach(k, 0, at.Emit(depth_), [&] {
    ForLanes(at, {column_, columns_}, first_column_, end_column_, [&] {
      const Value value = b_.Splat(body_.emitter.Use(element));
      b_.Store(at.mask() ? b_.Select(at.mask(), value, 0) : value,
               address(at.EmitFirst(k), at.EmitFirst(column_)));
      return Values();
    });
  });
}

Value PanelProduct::RhsIdentity() {
  const Expr k = body_.indexing.NewVariable(depth_);
  const ir::Element rhs =
      body_.indexing.ThroughViews({section_.matmul.getRhs(), IndexOf(k, column_)});
  const Expr offset = body_.indexing.Flatten(rhs);
  if (!fusion::IsSeparable(offset, rows_.matrix, {k, column_})) return body_.at.Emit(rows_.matrix);
  const Expr zero = body_.indexing.Constant(0);
  return body_.at.Emit(Replace(offset, {{k, zero}, {column_, zero}}));
}

Expr PanelProduct::LhsOffset(Expr row, Expr run, Expr step) const {
  return Replace(lhs_offset_, {{rows_.row, row}, {run_, run}, {step_, step}});
}

void PanelProduct::LocateRows() {
  const Expr zero = body_.indexing.Constant(0);
  b_.For(0, rows_.row_count, 1, [&](Value row) {
    const Coordinates::Scope scope(body_.at);
    body_.at.Bind(rows_.row, b_.Add(rows_.first_row, row));
    b_.Store(body_.at.Emit(LhsOffset(rows_.row, zero, zero)),
             b_.Address(row_offsets_, b_.I64(), row));
  });
}

// Fusion proved that a column adds the same to the offset in every row, so row 0 shows how much.
// With no K at all there is still one block, which zeroes the sums and runs the epilogue.
void PanelProduct::Multiply(Value panel, Value address) {
  Coordinates& at = body_.at;
  EnterPanel(panel);
  const Expr zero = body_.indexing.Constant(0);
  const Expr origin = LhsOffset(zero, zero, zero);
  TileArguments tile;
  tile.vectors = b_.CeilDiv(b_.Sub(end_column_, first_column_), b_.lanes());
  tile.lhs_step = at.Emit(LhsOffset(zero, zero, body_.indexing.Constant(1)) - origin);
  const Value depth = at.Emit(depth_);
  const Value length = b_.Min(at.Emit(run_length_), depth);
  const Value per_run = at.Emit(blocks_per_run_);
  const Value blocks = b_.Mul(b_.Max(at.Emit(runs_), 1), per_run);
  b_.For(0, blocks, 1, [&](Value block) {
    const Coordinates::Scope scope(at);
    const Value run = b_.Apply(Binary::kDivU, block, per_run);
    const Value step =
        b_.Min(b_.Mul(b_.Apply(Binary::kRemU, block, per_run), kDepthOfBlock), length);
    at.Bind(run_, run);
    tile.depth = b_.Min(b_.Sub(length, step), kDepthOfBlock);
    tile.lhs = b_.Address(
        lhs_base_, b_.F32(),
        b_.Add(at.Emit(LhsOffset(zero, run_, zero) - origin), b_.Mul(step, tile.lhs_step)));
    tile.panel =
        b_.Address(address, b_.F32(), b_.Mul(b_.Add(b_.Mul(run, length), step), panel_stride_));
    tile.accumulate = b_.Less(0, block);
    MultiplyDepthBlock(tile, b_.Equal(b_.Add(block, 1), blocks));
  });
}

// The tiles share out the prefetching of what follows this part of the panel in memory: its next
// part, the next panel, or the next weight.
void PanelProduct::MultiplyDepthBlock(TileArguments tile, Value is_last) {
  const Target& target = body_.target;
  const Value tiles = b_.Max(b_.CeilDiv(rows_.row_count, target.tile_rows), 1);
  const int64_t passes = std::max<int64_t>(panel_stride_ / (target.tile_vectors * b_.lanes()), 1);
  const int64_t prefetches = passes * std::max(prefetches_, 1);
  const Value bytes_per_iteration = b_.Int(kStepsPerIteration * panel_stride_ * 4);
  tile.prefetch_stride =
      b_.Min(b_.CeilDiv(bytes_per_iteration, b_.Mul(tiles, prefetches)), kCacheLine);
  const Value next = b_.Address(tile.panel, b_.F32(), b_.Mul(tile.depth, panel_stride_));
  const Value prefetched_by_tile = b_.Mul(b_.Apply(Binary::kDivU, tile.depth, kStepsPerIteration),
                                          b_.Mul(tile.prefetch_stride, prefetches));
  b_.For(0, tiles, 1, [&](Value number) {
    const Coordinates::Scope scope(body_.at);
    const Share share = EvenShare(b_, rows_.row_count, tiles, number);
    const Value first_row = b_.Add(rows_.first_row, share.first);
    tile.rows = share.count;
    tile.sums =
        HasOneDepthBlock() ? sums_ : b_.Address(sums_, b_.F32(), b_.Mul(share.first, kPanelWidth));
    tile.prefetch = b_.Address(next, b_.IntType(8), b_.Mul(number, prefetched_by_tile));
    tile.row_offsets = b_.Address(row_offsets_, b_.I64(), share.first);
    EmitRegisterTile(b_, target, Form(), tile);
    b_.If(is_last, [&] { EmitEpilogue(first_row, tile); });
  });
}

void PanelProduct::EmitEpilogue(Value first_row, const TileArguments& tile) {
  Coordinates& at = body_.at;
  const ir::Index index = IndexOf(rows_.row, column_);
  const mlir::Type type = MemoryType(b_, ir::DTypeOf(section_.matmul));
  b_.For(0, tile.rows, 1, [&](Value row) {
    const Coordinates::Scope scope(at);
    at.Bind(rows_.row, b_.Add(first_row, row));
    ForLanes(at, {column_, columns_}, first_column_, end_column_, [&] {
      const Value offset =
          b_.Add(b_.Mul(row, kPanelWidth), b_.Sub(at.EmitFirst(column_), first_column_));
      at.Remember(section_.matmul, {},
                  b_.Load(b_.VectorOf(type), b_.Address(tile.sums, type, offset)));
      for (Value value : section_.values) {
        const ir::Element element = {
            value, fusion::EpilogueIndex(section_.matmul, value, index, body_.indexing)};
        body_.emitter.Store(element, body_.emitter.Compute(element));
      }
      return Values();
    });
  });
}

}  // namespace pliant::codegen::cpu
