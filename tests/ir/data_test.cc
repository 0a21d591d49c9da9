#include "ir/data.h"

#include "gmock/gmock.h"

namespace pliant::ir {
namespace {

TEST(DataTest, IntegersWrapOrRoundOnce) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<PliantDialect>();
  EXPECT_EQ(IntegerAt(IntegerData(&context, DType::kI8, {200}), 0), -56);
  EXPECT_EQ(IntegerAt(IntegerData(&context, DType::kU16, {-1}), 0), 65535);
  EXPECT_EQ(IntegerAt(IntegerData(&context, DType::kBool, {256}), 0), 1);
  // As a double this would be a tie between two floats.
  constexpr int64_t kPastATie = (int64_t{1} << 62) + (int64_t{1} << 38) + 1;
  EXPECT_EQ(FloatAt(IntegerData(&context, DType::kF32, {-kPastATie}), 0), -0x1p62 - 0x1p39);
}

}  // namespace
}  // namespace pliant::ir
