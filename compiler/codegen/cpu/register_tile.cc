#include "compiler/codegen/cpu/register_tile.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/codegen/cpu/bands.h"

namespace pliant::codegen::cpu {
namespace {

using mlir::Value;
using mlir::ValueRange;

constexpr int64_t kCacheLine = 64;

struct TileShape {
  int64_t rows = 0;
  int64_t vectors = 0;
  // Each iteration prefetches so many times from each of so many panels.
  int64_t prefetches = 0;
  int64_t prefetched_panels = 0;
};

// Calls the function named for `stem` and `form`, which `body` defines if it is the first call.
void CallShared(Builder& b, const std::string& stem, const TileForm& form, const TileArguments& x,
                llvm::function_ref<void(const TileArguments&)> body) {
  const std::string name =
      absl::StrCat(stem, "_panel", form.panel_width, form.unit_lhs_step ? "" : "_stepped",
                   form.integer_sums ? "_i32" : "");
  const Values arguments = {x.depth,         x.lhs,        x.row_offsets, x.panels,
                            x.sums,          x.accumulate, x.panel_size,  x.prefetch,
                            x.prefetch_pace, x.lhs_step,   x.rows,        x.vectors};
  if (!b.IsDefined(name)) {
    b.Define(name, Builder::Linkage::kPrivate, ValueRange(arguments).getTypes(), {},
             [&](ValueRange p) {
               body({p[10], p[11], p[0], p[1], p[2], p[9], p[3], p[6], p[4], p[5], p[7], p[8]});
               return Value();
             });
  }
  b.Call(name, arguments);
}

// The function for one shape.
class TileFunction {
 public:
  TileFunction(Builder& b, const TileForm& form, const TileShape& shape)
      : b_(b), form_(form), shape_(shape) {}

  // Here `prefetch_pace` is the bytes from each prefetch to the next in the same panel.
  void Call(const TileArguments& x) {
    const std::string stem = absl::StrCat("tile_", shape_.rows, "x", shape_.vectors, "_prefetch",
                                          shape_.prefetches, "x", shape_.prefetched_panels);
    CallShared(b_, stem, form_, x, [&](const TileArguments& given) {
      x_ = given;
      EmitBody();
    });
  }

 private:
  Value At(Value base, Number offset) { return b_.Address(base, b_.F32(), offset); }
  Value InPanel(Value base, int64_t panel) { return At(base, b_.Mul(x_.panel_size, panel)); }

  // Each value is loaded at its first use, and the longer side is the outer loop, so that only the
  // shorter side's values need registers for the whole step, which is number `k` + `later`.
  // `panels` is at step `k`.
  Values Step(Value k, Value panels, int64_t later, Values sums) {
    Values factors(shape_.rows);
    Values columns(shape_.vectors);
    const bool by_rows = shape_.rows >= shape_.vectors;
    for (int64_t i = 0; i < shape_.rows * shape_.vectors; ++i) {
      const int64_t r = by_rows ? i / shape_.vectors : i % shape_.rows;
      const int64_t v = by_rows ? i % shape_.vectors : i / shape_.rows;
      if (!columns[v]) {
        const int64_t column = v * b_.lanes();
        const Value step = InPanel(panels, column / form_.panel_width);
        columns[v] =
            b_.LoadInOrder(b_.VectorOf(b_.F32()),
                           At(step, later * form_.panel_width + column % form_.panel_width));
      }
      if (!factors[r]) {
        const Value lhs_step = form_.unit_lhs_step ? b_.Int(1) : x_.lhs_step;
        factors[r] = b_.LoadInOrder(
            b_.F32(), At(At(lhs_rows_[r], b_.Mul(k, lhs_step)), b_.Mul(lhs_step, later)));
      }
      Value& sum = sums[r * shape_.vectors + v];
      sum = b_.Fma(factors[r], columns[v], sum);
    }
    return sums;
  }

  // After the sums come the address in the panels, and the one to prefetch.
  Values Iterate(Value first, ValueRange carried) {
    Values sums = carried.drop_back(2);
    const Value position = carried[sums.size()];
    Value prefetch = carried.back();
    const int64_t panels = shape_.prefetched_panels;
    for (int64_t step = 0, issued = 0; step < kStepsPerIteration; ++step) {
      for (; issued * kStepsPerIteration < (step + 1) * shape_.prefetches * panels; ++issued) {
        b_.PrefetchToL2(InPanel(prefetch, issued % panels));
        if (issued % panels + 1 < panels) continue;
        prefetch = b_.Address(prefetch, b_.IntType(8), x_.prefetch_pace);
      }
      sums = Step(first, position, step, sums);
    }
    sums.append({At(position, kStepsPerIteration * form_.panel_width), prefetch});
    return sums;
  }

  void EmitBody() {
    for (int64_t r = 0; r < shape_.rows; ++r) {
      lhs_rows_.push_back(At(x_.lhs, b_.Load(b_.I64(), b_.Address(x_.row_offsets, b_.I64(), r))));
    }
    Values sums(shape_.rows * shape_.vectors, b_.Splat(b_.Constant(0, b_.F32())));
    sums.append({x_.panels, x_.prefetch});
    const Value whole = b_.And(x_.depth, -kStepsPerIteration);
    sums = b_.For(0, whole, kStepsPerIteration, sums,
                  [&](Value k, ValueRange carried) { return Iterate(k, carried); });
    sums.pop_back_n(2);
    sums = b_.For(whole, x_.depth, 1, sums, [&](Value k, ValueRange carried) {
      return Step(k, At(x_.panels, b_.Mul(k, form_.panel_width)), 0, carried);
    });

    const auto store = [&](bool accumulate) {
      for (int64_t i = 0; i < shape_.rows * shape_.vectors; ++i) {
        const Value address =
            At(x_.sums, i / shape_.vectors * kBandWidth + i % shape_.vectors * b_.lanes());
        const Value sum = form_.integer_sums ? b_.Convert(sums[i], b_.IntType(32)) : sums[i];
        b_.Store(accumulate ? b_.Add(b_.Load(sum.getType(), address), sum) : sum, address);
      }
    };
    b_.If(x_.accumulate, [&] { store(true); });
    b_.If(b_.Not(x_.accumulate), [&] { store(false); });
  }

  Builder& b_;
  const TileForm& form_;
  const TileShape shape_;
  TileArguments x_;
  Values lhs_rows_;
};

void Switch(Builder& b, Value value, const std::set<int64_t>& cases,
            llvm::function_ref<void(int64_t)> body) {
  if (cases.size() == 1) return body(*cases.begin());
  for (int64_t each : cases) b.If(b.Equal(value, each), [&] { body(each); });
}

// Few rows leave registers for more columns, without which the FMAs would wait for each other.
TileShape WidestTile(const Target& target, const TileForm& form, int64_t rows) {
  TileShape shape = {rows, target.tile_vectors};
  while (2 * shape.vectors * target.lanes <= kBandWidth &&
         2 * shape.vectors * rows <= target.tile_rows * target.tile_vectors) {
    shape.vectors *= 2;
  }
  // One row reads all of a band's panels side by side, and then the CPU's own prefetcher does best.
  if (form.prefetches == 0 || (rows == 1 && shape.vectors * target.lanes == kBandWidth))
    return shape;
  // A tile this short is its block's only one, so it must fetch as much as it uses.
  constexpr int64_t kLinesUsed = kStepsPerIteration * kBandWidth * 4 / kCacheLine;
  const int64_t in_band = 2 * rows <= target.tile_rows ? kLinesUsed : form.prefetches;
  const int64_t in_pass = in_band * shape.vectors * target.lanes / kBandWidth;
  // Where memory is the limit, each pass keeps all of the band's streams going. Where it is not, a
  // pass saves instructions by fetching only for its own panels.
  const int64_t panels = kBandWidth / form.panel_width;
  shape.prefetched_panels = in_band > panels ? panels : in_pass;
  shape.prefetches = std::max<int64_t>(in_pass / shape.prefetched_panels, 1);
  return shape;
}

// A band may be wider than the registers hold, and then takes several passes.
void EmitPasses(Builder& b, const TileForm& form, const TileShape& widest,
                const TileArguments& arguments) {
  std::set<int64_t> widths;
  for (int64_t vectors : form.vectors) {
    widths.insert(std::min(vectors, widest.vectors));
    widths.insert((vectors - 1) % widest.vectors + 1);
  }
  const bool shares_panels = widest.prefetched_panels * form.panel_width == kBandWidth;
  const int64_t passes = shares_panels ? kBandWidth / (widest.vectors * b.lanes()) : 1;
  const int64_t prefetches = std::max<int64_t>(widest.prefetches, 1);
  const Value pace = b.Min(b.CeilDiv(arguments.prefetch_pace, passes * prefetches), kCacheLine);
  const Value prefetched_by_pass =
      b.Mul(b.Apply(Binary::kDivU, arguments.depth, kStepsPerIteration), b.Mul(pace, prefetches));
  b.For(0, arguments.vectors, widest.vectors, [&](Value first) {
    TileArguments part = arguments;
    const Value column = b.Mul(first, b.lanes());
    const Value panel = b.Apply(Binary::kDivU, column, form.panel_width);
    part.panels = b.Address(
        part.panels, b.F32(),
        b.Add(b.Mul(panel, part.panel_size), b.Apply(Binary::kRemU, column, form.panel_width)));
    part.sums = b.Address(part.sums, b.F32(), column);
    part.prefetch =
        shares_panels
            ? b.Address(part.prefetch, b.IntType(8),
                        b.Mul(b.Apply(Binary::kDivU, first, widest.vectors), prefetched_by_pass))
            : b.Address(part.prefetch, b.F32(), b.Mul(panel, part.panel_size));
    part.prefetch_pace = pace;
    Switch(b, b.Min(b.Sub(part.vectors, first), widest.vectors), widths, [&](int64_t vectors) {
      TileShape shape = widest;
      shape.vectors = vectors;
      TileFunction(b, form, shape).Call(part);
    });
  });
}

}  // namespace

// The choice among shapes is a function too, so that each kernel has one call.
void EmitRegisterTile(Builder& b, const Target& target, const TileForm& form,
                      const TileArguments& arguments) {
  const std::string stem =
      absl::StrCat("tiles_", absl::StrJoin(form.rows, "_"), "_by_",
                   absl::StrJoin(form.vectors, "_"), "_prefetch", form.prefetches);
  CallShared(b, stem, form, arguments, [&](const TileArguments& given) {
    Switch(b, given.rows, form.rows,
           [&](int64_t rows) { EmitPasses(b, form, WidestTile(target, form, rows), given); });
  });
}

}  // namespace pliant::codegen::cpu
