#include "compiler/codegen/cpu/matmul/left_runs.h"

#include "llvm/Support/MathExtras.h"

namespace pliant::codegen::cpu {
namespace {

// `sums` has each group's two sums in a word. In element i of the result, a word has those of the
// aligned 2^i groups around it.
Values SumsOfRuns(Builder& b, Value sums, int64_t longest) {
  Values levels = {sums};
  for (int64_t distance = 1; distance < longest; distance *= 2) {
    llvm::SmallVector<int64_t> partners;
    for (int64_t lane = 0; lane < b.lanes(); ++lane) partners.push_back(lane ^ distance);
    levels.push_back(b.Add(levels.back(), b.Shuffle(levels.back(), levels.back(), partners)));
  }
  return levels;
}

void EmitBody(Builder& b, const ProductForm& form, const TileArguments& x) {
  constexpr int64_t kOnes = 0x01010101;
  constexpr int64_t kHighBytes = 0xFF00FF00;
  const mlir::Type word = b.IntType(32);
  const int64_t longest = form.run / form.Granule();
  const Value count = b.Apply(Binary::kDivU, x.depth, form.Granule());
  const Value zeros = b.Splat(b.Constant(0, word));
  b.For(0, count, b.lanes(), [&](Value first) {
    const Value mask = b.FirstLanes(b.Min(b.Sub(count, first), b.lanes()));
    const auto add_row = [&](Value row, ValueRange seen) {
      const Value offset = b.Load(b.I64(), b.Address(x.row_offsets, b.I64(), row));
      const Value words =
          b.Load(b.VectorOf(word), b.Address(b.Offset(x.lhs, offset), word, first), mask);
      const Value sums =
          EmitInstruction(b, *form.instruction, zeros, words, b.Splat(b.Constant(kOnes, word)));
      Values bits = SumsOfRuns(b, sums, longest);
      for (auto [own, earlier] : llvm::zip_equal(bits, seen)) own = b.Or(own, earlier);
      return bits;
    };
    Value length = zeros;
    int64_t groups = 1;
    for (Value bits : b.For(0, x.rows, 1, Values(llvm::Log2_64(longest) + 1, zeros), add_row)) {
      const Value rest = b.Sub(groups, b.And(b.LaneNumbers(word), groups - 1));
      length = b.Select(b.Equal(b.And(bits, kHighBytes), 0), rest, length);
      groups *= 2;
    }
    b.Store(b.Convert(length, b.IntType(8)), b.Offset(x.lhs_runs, first));
  });
}

}  // namespace

void MeasureLeftRuns(Builder& b, const ProductForm& form, const TileArguments& tile) {
  CallTileFunction(b, "left_runs", {.product = form}, tile,
                   [&](const TileArguments& given) { EmitBody(b, form, given); });
}

}  // namespace pliant::codegen::cpu
