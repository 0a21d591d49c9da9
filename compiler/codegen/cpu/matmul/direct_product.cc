#include "compiler/codegen/cpu/matmul/direct_product.h"

#include <bit>
#include <numeric>

#include "compiler/codegen/cpu/loops/transpose.h"
#include "compiler/codegen/elements/access_patterns.h"

namespace pliant::codegen::cpu {
namespace {

using shape::Expr;

class DirectEmitter {
 public:
  DirectEmitter(Body& body, const DirectProduct& x)
      : body_(body),
        b_(body.b),
        at_(body.at),
        x_(x),
        vectors_in_row_(
            std::bit_floor<uint64_t>(body.target.tile_rows * body.target.tile_vectors / x.rows)) {}

  // With the lanes along K. Several columns at a time share the left operand's loads and hide the
  // sums' latency. Those past the end repeat the last.
  void SumEachColumn() {
    constexpr int64_t kMostColumns = 4;
    const int64_t lanes = b_.lanes();
    const int64_t most =
        std::clamp<int64_t>(at_.facts().RangeOf(x_.columns.extent).max, 1, kMostColumns);
    const int64_t together = std::min<int64_t>(vectors_in_row_, std::bit_floor<uint64_t>(most));
    const mlir::Type vector = b_.VectorOf(b_.F32());
    const Value partial = b_.StackArray(b_.F32(), x_.rows * lanes * lanes);
    // Stale denormals would slow the additions below.
    b_.For(0, x_.rows * lanes, 1,
           [&](Value i) { b_.Store(Zeros(1)[0], b_.Address(partial, vector, i)); });
    b_.For(x_.columns.first, x_.columns.end, lanes, [&](Value first) {
      b_.For(0, b_.Min(b_.Sub(x_.columns.end, first), lanes), together, [&](Value within) {
        const Values sums =
            AlongSteps(together * x_.rows, lanes, [&](Value step, ValueRange so_far) {
              return AddColumns(b_.Add(first, within), together, step, so_far);
            });
        for (auto [i, sum] : llvm::enumerate(sums)) {
          const auto place = static_cast<int64_t>(i % x_.rows * lanes + i / x_.rows);
          b_.Store(sum, b_.Address(partial, vector, b_.Add(within, place)));
        }
      });
      b_.For(0, x_.rows, 1, [&](Value row) {
        const Value own = b_.Address(partial, vector, b_.Mul(row, lanes));
        b_.Store(CombineEachVector(b_, own, b_.F32(), Binary::kAdd), Place(row, first));
      });
    });
  }

  // With the lanes along the columns, and as many vectors at once as hide the FMAs' latency. What
  // is left takes as many as the columns are known to divide into, or else one under a mask.
  void SumAlongColumns() {
    constexpr int64_t kMostVectors = 8;
    const Stretch& columns = x_.columns;
    const int64_t widest =
        std::min(std::min(kMostVectors, vectors_in_row_) * b_.lanes(), kBandWidth);
    const int64_t narrow = std::gcd(columns.divisor, widest);
    const Value stop = b_.Sub(columns.end, b_.And(b_.Sub(columns.end, columns.first), widest - 1));
    const auto cover = [&](Value begin, Value end, int64_t width, bool masked) {
      b_.For(begin, end, width, [&](Value first) {
        const Value mask = masked ? b_.FirstLanes(b_.Min(b_.Sub(end, first), width)) : Value();
        const Values sums = AlongSteps(
            width / b_.lanes() * x_.rows, 1,
            [&](Value step, ValueRange so_far) { return AddStep(first, mask, step, so_far); });
        for (auto [i, sum] : llvm::enumerate(sums)) {
          b_.Store(sum, Place(b_.Int(i % x_.rows),
                              b_.Add(first, static_cast<int64_t>(i / x_.rows * b_.lanes()))));
        }
      });
    };
    if (at_.facts().RangeOf(columns.extent).max >= widest)
      cover(columns.first, stop, widest, false);
    if (narrow < widest)
      cover(stop, columns.end, std::max<int64_t>(narrow, b_.lanes()), narrow < b_.lanes());
  }

 private:
  Values Zeros(int64_t count) { return Values(count, b_.Splat(b_.Constant(0, b_.F32()))); }

  Value Place(Value row, Value column) {
    return b_.Address(x_.sums, b_.F32(),
                      b_.Add(b_.Mul(row, x_.row_stride), b_.Sub(column, x_.columns.first)));
  }

  // Blocks of K are summed by themselves, which limits rounding error.
  Values AlongSteps(int64_t count, int64_t pace, Builder::LoopBody add) {
    const Stretch& steps = x_.steps;
    const int64_t block = kDepthOfBlock * pace;
    if (at_.facts().RangeOf(steps.extent).max <= block)
      return b_.For(steps.first, steps.end, pace, Zeros(count), add);
    return b_.For(steps.first, steps.end, block, Zeros(count), [&](Value step, ValueRange so_far) {
      Values next = b_.For(step, b_.Min(b_.Add(step, block), steps.end), pace, Zeros(count), add);
      for (auto [sum, earlier] : llvm::zip(next, so_far)) sum = b_.Add(earlier, sum);
      return next;
    });
  }

  Values Lefts() {
    Values lefts;
    for (int64_t row = 0; row < x_.rows; ++row) lefts.push_back(x_.lhs(row));
    return lefts;
  }

  // Appends to `next` the sums of each row, with one more term.
  void AddTerms(ValueRange lefts, ValueRange sums, bool prefetches, Values& next) {
    if (prefetches && x_.prefetch) x_.prefetch();
    const Value right = b_.Splat(body_.emitter.Use(x_.rhs));
    for (const Value left : lefts) {
      const Value sum = sums[next.size()];
      next.push_back(at_.mask() ? b_.Select(at_.mask(), b_.Fma(right, left, sum), sum)
                                : b_.Fma(right, left, sum));
    }
  }

  Values AddColumns(Value first, int64_t count, Value step, ValueRange sums) {
    const Coordinates::Scope outer(at_);
    const bool is_whole = x_.steps.divisor % b_.lanes() == 0;
    at_.BindLanes(
        x_.steps.variable, step,
        is_whole ? Value() : b_.FirstLanes(b_.Min(b_.Sub(x_.steps.end, step), b_.lanes())));
    const Values lefts = Lefts();
    Values next;
    for (int64_t i = 0; i < count; ++i) {
      const Coordinates::Scope inner(at_);
      at_.Bind(x_.columns.variable, b_.Min(b_.Add(first, i), b_.Sub(x_.columns.end, 1)));
      AddTerms(lefts, sums, /*prefetches=*/true, next);
    }
    return next;
  }

  Values AddStep(Value first, Value mask, Value step, ValueRange sums) {
    const Coordinates::Scope outer(at_);
    at_.Bind(x_.steps.variable, step);
    const Values lefts = Lefts();
    Values next;
    for (int64_t column = 0; next.size() < sums.size(); column += b_.lanes()) {
      const Coordinates::Scope inner(at_);
      at_.BindLanes(x_.columns.variable, b_.Add(first, column), mask);
      AddTerms(lefts, sums, column * ir::ByteSize(ir::DTypeOf(x_.rhs.value)) % kCacheLine == 0,
               next);
    }
    return next;
  }

  Body& body_;
  Builder& b_;
  Coordinates& at_;
  const DirectProduct& x_;
  const int64_t vectors_in_row_;  // That the registers have room for
};

}  // namespace

void EmitDirectProduct(Body& body, const DirectProduct& product) {
  DirectEmitter emitter(body, product);
  const bool is_by_column =
      product.columns.extent.Is(1) || ReadsBetterAlong(product.rhs, product.steps.variable,
                                                       product.columns.variable, body.indexing);
  is_by_column ? emitter.SumEachColumn() : emitter.SumAlongColumns();
}

bool IsDirect(ir::MatmulOp matmul, const shape::ConstraintGraph& facts) {
  return !matmul.getPacked() && ir::DTypeOf(matmul) == ir::DType::kF32 &&
         facts.RangeOf(ir::DimsOf(matmul).drop_back().back()).max <= 1;
}

void EmitDirectProduct(Body& body, Bands& bands, Value band) {
  Builder& b = body.b;
  const shape::ConstraintGraph& facts = body.at.facts();
  bands.Enter(band);
  const Value sums = b.StackArray(b.F32(), kBandWidth);
  const Expr k = body.indexing.NewVariable(bands.depth);
  {
    const Coordinates::Scope scope(body.at);
    body.at.Bind(bands.rows.row, b.Int(0));
    EmitDirectProduct(
        body, {.lhs = [&](int64_t /*row*/) { return body.emitter.Use(bands.Lhs(k)); },
               .rhs = bands.Rhs(k),
               .steps = {k, bands.depth, b.Int(0), body.at.Emit(bands.depth),
                         facts.DivisorOf(bands.depth)},
               .columns = {bands.column, bands.columns, bands.first_column, bands.end_column,
                           std::gcd(facts.DivisorOf(bands.columns), kBandWidth)},
               .sums = sums,
               .row_stride = b.Int(0)});
  }
  bands.EmitEpilogue({b.Int(0), b.Int(1)}, sums);
}

}  // namespace pliant::codegen::cpu
