// Runs the models of some lit tests in the interpreter, before and after the passes that they test.
#include <random>
#include <string>
#include <vector>

#include "compiler/reference/interpreter.h"
#include "compiler/transforms/passes.h"
#include "gtest/gtest.h"
#include "ir/panels.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

namespace pliant::transforms {
namespace {

using reference::Array;

// Each dynamic dim is `size`. Floats are small whole numbers, so that their sums are exact in any
// order, and an i64 is an index of 0 or 1.
std::vector<Array> RandomInputs(ir::ModelOp model, int64_t size) {
  std::mt19937 random(size);
  std::vector<Array> inputs;
  for (mlir::Value input : model.getBody()->getArguments()) {
    std::vector<int64_t> dims;
    for (shape::Expr dim : ir::DimsOf(input)) dims.push_back(dim.constant().value_or(size));
    Array& array = inputs.emplace_back(ir::DTypeOf(input), dims);
    for (int64_t i = 0; i < array.size(); ++i) {
      if (ir::IsFloat(array.dtype())) {
        array.SetFloat(i, static_cast<double>(random() % 17) - 8);
      } else {
        array.SetInteger(i, array.dtype() == ir::DType::kI64 ? random() % 2 : random());
      }
    }
  }
  return inputs;
}

void ExpectSameResults(const std::string& file, void (*transform)(ir::ModelOp)) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<ir::PliantDialect>();
  auto module =
      mlir::parseSourceFile<mlir::ModuleOp>("tests/compiler/transforms/" + file, &context);
  ASSERT_TRUE(module);
  ASSERT_FALSE(module->getOps<ir::ModelOp>().empty());
  for (ir::ModelOp model : module->getOps<ir::ModelOp>()) {
    SCOPED_TRACE(mlir::cast<mlir::StringAttr>(model.getOutputNames()[0]).str());
    const mlir::OwningOpRef<ir::ModelOp> changed = model.clone();
    transform(*changed);
    ASSERT_TRUE(mlir::succeeded(mlir::verify(*changed)));
    for (const int64_t size : {0, 1, 5}) {
      const std::vector<Array> inputs = RandomInputs(model, size);
      const auto expected = reference::Run(model, inputs);
      const auto actual = reference::Run(*changed, inputs);
      ASSERT_TRUE(expected.ok()) << expected.status();
      ASSERT_TRUE(actual.ok()) << actual.status();
      for (auto [x, y] : llvm::zip_equal(*actual, *expected)) {
        EXPECT_EQ(x.dims(), y.dims());
        EXPECT_EQ(x.bytes().str(), y.bytes().str()) << "at size " << size;
      }
    }
  }
}

TEST(EquivalenceTest, AbsorbsDequantization) {
  ExpectSameResults("absorb_dequantization.mlir", [](ir::ModelOp model) {
    AbsorbDequantization(model);
    PackWeights(model);
  });
}

TEST(EquivalenceTest, PacksWeights) {
  for (const char* file : {"pack_weights.mlir", "pack_narrow_weights.mlir"}) {
    ExpectSameResults(file, PackWeights);
    ExpectSameResults(file, OrientWeights);
    ExpectSameResults(file, FoldConstants);
  }
}

TEST(PackingTest, LeavesOutLargeMatricesThatAreMostlyPadding) {
  EXPECT_TRUE(ir::FillsPanels(ir::DType::kF32, 768, 2));
  EXPECT_FALSE(ir::FillsPanels(ir::DType::kF32, 30'000, 2));
  EXPECT_TRUE(ir::FillsPanels(ir::DType::kI8, 147, 64));
  EXPECT_FALSE(ir::FillsPanels(ir::DType::kU4, 16, 30'000));
  EXPECT_TRUE(ir::FillsPanels(ir::DType::kU4, 576, 49'152));
}

}  // namespace
}  // namespace pliant::transforms
