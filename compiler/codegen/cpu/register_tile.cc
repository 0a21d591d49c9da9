#include "compiler/codegen/cpu/register_tile.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/kernel.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using mlir::ValueRange;

// The function for one number of rows and of vectors.
class TileFunction {
 public:
  TileFunction(Builder& b, const TileForm& form, int64_t rows, int64_t vectors)
      : b_(b), form_(form), rows_(rows), vectors_(vectors) {}

  void Call(const TileArguments& x) {
    const std::string name = absl::StrCat(
        "tile_", rows_, "x", vectors_, "_stride", form_.panel_stride, "_prefetch", form_.prefetches,
        form_.unit_lhs_step ? "" : "_stepped", form_.integer_sums ? "_i32" : "");
    const Values arguments = {x.depth, x.lhs,        x.row_offsets, x.lhs_step,       x.panel,
                              x.sums,  x.accumulate, x.prefetch,    x.prefetch_stride};
    if (!b_.IsDefined(name)) {
      b_.Define(name, Builder::Linkage::kPrivate, ValueRange(arguments).getTypes(), {},
                [&](ValueRange p) {
                  x_ = {{}, {}, p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8]};
                  EmitBody();
                  return Value();
                });
    }
    b_.Call(name, arguments);
  }

 private:
  Value At(Value base, Number offset) { return b_.Address(base, b_.F32(), offset); }
  Value LoadVector(Value address) { return b_.Load(b_.VectorOf(b_.F32()), address); }

  Values Step(Value k, ValueRange sums) {
    Values columns;
    for (int64_t v = 0; v < vectors_; ++v) {
      columns.push_back(
          LoadVector(At(At(x_.panel, b_.Mul(k, form_.panel_stride)), v * b_.lanes())));
    }
    Values next;
    for (Value row : lhs_rows_) {
      const Value factor =
          b_.Load(b_.F32(), At(row, form_.unit_lhs_step ? k : b_.Mul(k, x_.lhs_step)));
      for (Value column : columns) next.push_back(b_.Fma(factor, column, sums[next.size()]));
    }
    return next;
  }

  // The last carried value is the address to prefetch.
  Values Iterate(Value first, ValueRange carried) {
    Values sums = carried.drop_back();
    Value prefetch = carried.back();
    for (int64_t step = 0, issued = 0; step < kStepsPerIteration; ++step) {
      for (; issued * kStepsPerIteration < (step + 1) * form_.prefetches; ++issued) {
        b_.PrefetchToL2(prefetch);
        prefetch = b_.Address(prefetch, b_.IntType(8), x_.prefetch_stride);
      }
      sums = Step(b_.Add(first, step), sums);
    }
    sums.push_back(prefetch);
    return sums;
  }

  void EmitBody() {
    for (int64_t r = 0; r < rows_; ++r) {
      lhs_rows_.push_back(At(x_.lhs, b_.Load(b_.I64(), b_.Address(x_.row_offsets, b_.I64(), r))));
    }
    Values sums(rows_ * vectors_, b_.Splat(b_.Constant(0, b_.F32())));
    sums.push_back(x_.prefetch);
    const Value whole = b_.And(x_.depth, -kStepsPerIteration);
    sums = b_.For(0, whole, kStepsPerIteration, sums,
                  [&](Value k, ValueRange carried) { return Iterate(k, carried); });
    sums.pop_back();
    sums = b_.For(whole, x_.depth, 1, sums,
                  [&](Value k, ValueRange carried) { return Step(k, carried); });

    const auto store = [&](bool accumulate) {
      for (int64_t i = 0; i < rows_ * vectors_; ++i) {
        const Value address = At(x_.sums, i / vectors_ * kPanelWidth + i % vectors_ * b_.lanes());
        const Value sum = form_.integer_sums ? b_.Convert(sums[i], b_.IntType(32)) : sums[i];
        b_.Store(accumulate ? b_.Add(b_.Load(sum.getType(), address), sum) : sum, address);
      }
    };
    b_.If(x_.accumulate, [&] { store(true); });
    b_.If(b_.Not(x_.accumulate), [&] { store(false); });
  }

  Builder& b_;
  const TileForm& form_;
  const int64_t rows_;
  const int64_t vectors_;
  TileArguments x_;
  Values lhs_rows_;
};

void Switch(Builder& b, Value value, const std::set<int64_t>& cases,
            llvm::function_ref<void(int64_t)> body) {
  if (cases.size() == 1) return body(*cases.begin());
  for (int64_t each : cases) b.If(b.Equal(value, each), [&] { body(each); });
}

}  // namespace

// A panel may be wider than the registers hold, and then takes several tiles.
void EmitRegisterTile(Builder& b, const Target& target, const TileForm& form,
                      const TileArguments& arguments) {
  std::set<int64_t> widths;
  for (int64_t vectors : form.vectors) {
    widths.insert(std::min<int64_t>(vectors, target.tile_vectors));
    widths.insert((vectors - 1) % target.tile_vectors + 1);
  }
  b.For(0, arguments.vectors, target.tile_vectors, [&](Value first) {
    TileArguments part = arguments;
    part.panel = b.Address(part.panel, b.F32(), b.Mul(first, b.lanes()));
    part.sums = b.Address(part.sums, b.F32(), b.Mul(first, b.lanes()));
    const Value iterations = b.Apply(Binary::kDivU, part.depth, kStepsPerIteration);
    const Value earlier_tiles = b.Apply(Binary::kDivU, first, target.tile_vectors);
    part.prefetch = b.Address(
        part.prefetch, b.IntType(8),
        b.Mul(b.Mul(earlier_tiles, iterations), b.Mul(part.prefetch_stride, form.prefetches)));
    Switch(b, b.Min(b.Sub(part.vectors, first), target.tile_vectors), widths, [&](int64_t vectors) {
      Switch(b, part.rows, form.rows,
             [&](int64_t rows) { TileFunction(b, form, rows, vectors).Call(part); });
    });
  });
}

}  // namespace pliant::codegen::cpu
