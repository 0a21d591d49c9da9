// Operands that are stored once and read in two ways: tied embeddings, and grouped-query keys.
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "llvm/ADT/StringExtras.h"
#include "tests/compiler/codegen/compiled_model.h"

namespace pliant {
namespace {

using ::testing::ElementsAre;

// Looks up rows of a [rows, width] table, and multiplies `x` by the table or by its transpose.
std::string Tied(int64_t rows, int64_t width, bool transposed) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.getOrLoadDialect<ir::PliantDialect>();
  const ir::DataAttr table = RandomArray(ir::DType::kF32, {rows, width}, 1).ToData(&context);
  return absl::Substitute(R"(!table = f32[$0, $1]
  !w = f32[$3, $4]
  pl.model(%ids "ids": i64[n, 1], %x "x": f32[n, $3]) -> ["rows", "product"] {
    %table = pl.constant <f32 "$2"> : !table
    %at = pl.broadcast %ids : (i64[n, 1]) -> i64[n, $1]
    %rows = pl.gather [-1, 1] %table, %at : (!table, i64[n, $1]) -> f32[n, $1]
    %w = pl.transpose [$5] %table : (!table) -> !w
    %product = pl.matmul %x, %w : (f32[n, $3], !w) -> f32[n, $4]
    pl.yield %rows, %product : f32[n, $1], f32[n, $4]
  })",
                          rows, width, llvm::toHex(table.getBytes().view()),
                          transposed ? width : rows, transposed ? rows : width,
                          transposed ? "1, 0" : "0, 1");
}

TEST_P(KernelTest, GatherReadsThePackedWeight) {
  for (auto [rows, width] : {std::pair<int64_t, int64_t>{131, 70}, {5, 17}, {64, 128}}) {
    for (bool transposed : {true, false}) {
      SCOPED_TRACE(absl::Substitute("$0 x $1, transposed: $2", rows, width, transposed));
      CompiledModel model(Tied(rows, width, transposed), Options());
      ASSERT_EQ(model.program().weights_size(), 1);
      EXPECT_EQ(model.program().weights(0).layout() == proto::Weight::PANELS_16, !OnAccelerator());
      model.ExpectAgreesAt({{"n", 0}});

      // Every valid index, negative ones included.
      Arrays inputs = model.RandomInputs({{"n", 2 * rows}});
      for (int64_t i = 0; i < 2 * rows; ++i) inputs[0].SetInteger(i, i - rows);
      model.ExpectAgrees(inputs, {{}, kReordered});
      // This row is in a panel's padding, unless the panels are full.
      inputs[0].SetInteger(1, rows);
      model.ExpectFails(inputs, absl::Substitute("table of $0 rows", rows));
    }
  }
}

// Three query heads to each of two key heads, repeated as exporters do it.
constexpr char kGroupedQuery[] = R"(!q = f32[b, 6, s, 24]
  !kv = f32[b, 2, t, 24]
  !one = f32[b, 2, 1, t, 24]
  !group = f32[b, 2, 3, t, 24]
  !all = f32[b, 6, t, 24]
  !x = f32[b, 6, s, t]
  !row = f32[b, 6, s, 1]
  pl.model(%q "q": !q, %k "k": !kv, %v "v": !kv) -> ["y"] {
    %k1 = pl.reshape %k : (!kv) -> !one
    %k3 = pl.broadcast %k1 : (!one) -> !group
    %k6 = pl.reshape %k3 : (!group) -> !all
    %v1 = pl.reshape %v : (!kv) -> !one
    %v3 = pl.broadcast %v1 : (!one) -> !group
    %v6 = pl.reshape %v3 : (!group) -> !all
    %keys = pl.transpose [0, 1, 3, 2] %k6 : (!all) -> f32[b, 6, 24, t]
    %x = pl.matmul %q, %keys : (!q, f32[b, 6, 24, t]) -> !x
    %max = pl.reduce max [3] %x : (!x) -> !row
    %maxes = pl.broadcast %max : (!row) -> !x
    %centred = pl.map sub %x, %maxes : (!x, !x) -> !x
    %exp = pl.map exp %centred : (!x) -> !x
    %sum = pl.reduce sum [3] %exp : (!x) -> !row
    %sums = pl.broadcast %sum : (!row) -> !x
    %p = pl.map div %exp, %sums : (!x, !x) -> !x
    %y = pl.matmul %p, %v6 : (!x, !all) -> !q
    pl.yield %y : !q
  })";

TEST_P(KernelTest, GroupedQueryAttentionIsOneKernel) {
  CompiledModel model(kGroupedQuery, Options());
  EXPECT_THAT(model.KernelKinds(), ElementsAre("attention"));
  for (int64_t s : {1, 7, 53}) {
    for (int64_t t : Sizes(67)) model.ExpectAgreesAt({{"b", 2}, {"s", s}, {"t", t}}, kReordered);
  }
  model.ExpectAgreesAt({{"b", 0}, {"s", 1}, {"t", 1}});
}

}  // namespace
}  // namespace pliant
