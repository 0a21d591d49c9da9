#include "compiler/codegen/cpu/direct_product.h"

#include <algorithm>
#include <numeric>

#include "compiler/codegen/cpu/sweep.h"
#include "compiler/codegen/cpu/transpose.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using mlir::ValueRange;
using shape::Expr;

Value Term(Body& body, const Bands& bands, Expr k) {
  return body.b.Mul(body.emitter.Use(bands.Lhs(k)), body.emitter.Use(bands.Rhs(k)));
}

// With the lanes along K. Several columns at a time share the left operand's loads and hide the
// sums' latency. Those past the band's end repeat its last, and the epilogue stores none of them.
void SumEachColumn(Body& body, const Bands& bands, Value sums) {
  constexpr int64_t kColumnsAtOnce = 4;
  Builder& b = body.b;
  Space space = {{body.indexing.Constant(1), bands.depth}};
  space.position = body.indexing.NewIndex(space.extents);
  const llvm::SmallVector<Reducer> reducers(kColumnsAtOnce,
                                            {ir::ReduceKind::kSum, ir::DType::kF32});
  b.For(bands.first_column, bands.end_column, kColumnsAtOnce, [&](Value first) {
    const Coordinates::Scope outer(body.at);
    const Values totals = Sweep(body.at, space, std::nullopt, reducers, 1, [&] {
      Values terms;
      for (int64_t i = 0; i < kColumnsAtOnce; ++i) {
        const Coordinates::Scope inner(body.at);
        body.at.Bind(bands.column, b.Min(b.Add(first, i), b.Sub(bands.end_column, 1)));
        terms.push_back(Term(body, bands, space.position[1]));
      }
      return terms;
    });
    const Value place = b.Address(sums, b.F32(), b.Sub(first, bands.first_column));
    for (int64_t i = 0; i < kColumnsAtOnce; ++i) b.Store(totals[i], b.Address(place, b.F32(), i));
  });
}

// With the lanes along the columns, and `vectors` of them in registers from column `first` on.
void SumColumnsTogether(Body& body, const Bands& bands, Expr k, Value first, int64_t vectors,
                        Value mask, Value sums) {
  Builder& b = body.b;
  const Value depth = body.at.Emit(bands.depth);
  const Values zeros(vectors, b.Splat(b.Constant(0, b.F32())));
  const auto add_step = [&](Value step, ValueRange partial) {
    Values next;
    for (int64_t v = 0; v < vectors; ++v) {
      const Coordinates::Scope scope(body.at);
      body.at.Bind(k, step);
      body.at.BindLanes(bands.column, b.Add(first, v * b.lanes()), mask);
      next.push_back(b.Add(partial[v], Term(body, bands, k)));
    }
    return next;
  };
  const Values totals = b.For(0, depth, kDepthOfBlock, zeros, [&](Value step, ValueRange so_far) {
    Values next = b.For(step, b.Min(b.Add(step, kDepthOfBlock), depth), 1, zeros, add_step);
    for (auto [sum, earlier] : llvm::zip(next, so_far)) sum = b.Add(earlier, sum);
    return next;
  });
  const Value place = b.Address(sums, b.F32(), b.Sub(first, bands.first_column));
  for (int64_t v = 0; v < vectors; ++v)
    b.Store(totals[v], b.Address(place, b.F32(), v * b.lanes()));
}

// Whole bands take as many vectors at once as hide the FMAs' latency. What is left of the last
// takes as many as the columns are known to divide into, or else one under a mask.
void SumAlongColumns(Body& body, const Bands& bands, Expr k, Value sums) {
  constexpr int64_t kMostVectors = 8;
  Builder& b = body.b;
  const shape::ConstraintGraph& facts = body.at.facts();
  const int64_t widest = std::min(kMostVectors * b.lanes(), kBandWidth);
  const int64_t narrow = std::gcd(facts.DivisorOf(bands.columns), widest);
  const Value stop =
      b.Sub(bands.end_column, b.And(b.Sub(bands.end_column, bands.first_column), widest - 1));
  const auto cover = [&](Value begin, Value end, int64_t width, bool masked) {
    b.For(begin, end, width, [&](Value first) {
      const Coordinates::Scope scope(body.at);
      const Value mask = masked ? b.FirstLanes(b.Min(b.Sub(end, first), width)) : Value();
      SumColumnsTogether(body, bands, k, first, width / b.lanes(), mask, sums);
    });
  };
  if (facts.RangeOf(bands.columns).max >= widest) cover(bands.first_column, stop, widest, false);
  if (narrow == widest) return;
  cover(stop, bands.end_column, std::max<int64_t>(narrow, b.lanes()), narrow < b.lanes());
}

}  // namespace

bool IsDirect(ir::MatmulOp matmul, const shape::ConstraintGraph& facts) {
  return !matmul.getPacked() && ir::DTypeOf(matmul) == ir::DType::kF32 &&
         facts.RangeOf(ir::DimsOf(matmul).drop_back().back()).max <= 1;
}

void EmitDirectProduct(Body& body, Bands& bands, Value band) {
  Builder& b = body.b;
  bands.Enter(band);
  const Value sums = b.StackArray(b.F32(), kBandWidth);
  const Expr k = body.indexing.NewVariable(bands.depth);
  {
    const Coordinates::Scope scope(body.at);
    body.at.Bind(bands.rows.row, b.Int(0));
    if (bands.columns.Is(1) || ReadsBetterAlong(bands.Rhs(k), k, bands.column, body.indexing)) {
      // The epilogue loads whole vectors, and stale denormals would slow it.
      const Value last = b.And(b.Sub(b.Sub(bands.end_column, bands.first_column), 1), -b.lanes());
      b.Store(b.Splat(b.Constant(0, b.F32())), b.Address(sums, b.F32(), last));
      SumEachColumn(body, bands, sums);
    } else {
      SumAlongColumns(body, bands, k, sums);
    }
  }
  bands.EmitEpilogue({b.Int(0), b.Int(1)}, sums);
}

}  // namespace pliant::codegen::cpu
