// Holds what the ops say about themselves to what the reference interpreter computes.
#include <set>
#include <string>

#include "compiler/reference/interpreter.h"
#include "gmock/gmock.h"
#include "ir/indexing.h"
#include "ir/map_kinds.h"
#include "tests/compiler/reference/ir_text.h"

namespace pliant::ir {
namespace {

using reference::Array;

// It has one of each primitive. No two elements of its inputs are equal.
constexpr char kModel[] = R"(
pl.model(%x "x": f32[2, 3, 4], %y "y": f32[2, 1, 4], %fill "fill": f32[], %w "w": f32[2, 4, 5],
         %bytes "bytes": u8[3], %flags "flags": bool[1], %start "start": i64[]) -> [] {
  %0 = pl.constant <f32 [1.0]> : f32[]
  %1 = pl.dim <3> : i64[]
  %i = pl.iota 1 : i64[2, 3, 4]
  %2 = pl.map neg %x : (f32[2, 3, 4]) -> f32[2, 3, 4]
  %3 = pl.broadcast %y : (f32[2, 1, 4]) -> f32[2, 3, 4]
  %4 = pl.reshape %x : (f32[2, 3, 4]) -> f32[4, 6]
  %5 = pl.transpose [2, 0, 1] %x : (f32[2, 3, 4]) -> f32[4, 2, 3]
  %6 = pl.slice from <0, 2, 1> by <1, -1, 2> %x : (f32[2, 3, 4]) -> f32[2, 3, 2]
  %7 = pl.window 2 stride 1 dilation 2 %x : (f32[2, 3, 4]) -> f32[2, 3, 2, 2]
  %8 = pl.pad low <0, 1, -1> %x, %fill : (f32[2, 3, 4], f32[]) -> f32[2, 5, 4]
  %9 = pl.concat 1 %y, %x : (f32[2, 1, 4], f32[2, 3, 4]) -> f32[2, 4, 4]
  %10 = pl.nibbles %bytes : (u8[3]) -> u4[6]
  %11 = pl.gather [0, 1, -1] %x, %i : (f32[2, 3, 4], i64[2, 3, 4]) -> f32[2, 3, 4]
  %12 = pl.reduce sum [1] %x : (f32[2, 3, 4]) -> f32[2, 1, 4]
  %13 = pl.scan sum 2 %x : (f32[2, 3, 4]) -> f32[2, 3, 4]
  %14 = pl.matmul %x, %w : (f32[2, 3, 4], f32[2, 4, 5]) -> f32[2, 3, 5]
  %15 = pl.scatter %x, %i, %x : (f32[2, 3, 4], i64[2, 3, 4], f32[2, 3, 4]) -> f32[2, 3, 4]
  %16 = pl.append 1 held <3> length <3> %x, %start, %y
      : (f32[2, 3, 4], i64[], f32[2, 1, 4]) -> f32[2, 3, 4]
  %17 = pl.arg_sort 1 %x : (f32[2, 3, 4]) -> i64[2, 2, 4]
  %18 = pl.true_positions %flags : (bool[1]) -> i64[1]
  %19 = pl.fusion stitch(%x) : (f32[2, 3, 4]) -> f32[2, 3, 4] {
  ^body(%a: f32[2, 3, 4]):
    %s = pl.stage %a : (f32[2, 3, 4]) -> f32[2, 3, 4]
    pl.yield %s : f32[2, 3, 4]
  }
  pl.yield
})";

constexpr int64_t kOperandSpacing = 100;

// Floats count up from a number of the operand's own. Integers are valid indices.
Array Numbered(mlir::OpOperand& operand) {
  Array array(DTypeOf(operand.get()), *TypeOf(operand.get()).staticDims());
  for (int64_t i = 0; i < array.size(); ++i) {
    if (IsFloat(array.dtype())) {
      array.SetFloat(i, operand.getOperandNumber() * kOperandSpacing + i);
    } else {
      array.SetInteger(i, (i + 1) % 3);
    }
  }
  return array;
}

class InterfacesTest : public ::testing::Test {
 protected:
  InterfacesTest() {
    parsed_.model().walk([&](Primitive op) { primitives_.push_back(op); });
  }

  static std::vector<Array> OperandsOf(Primitive op) {
    std::vector<Array> operands;
    for (mlir::OpOperand& operand : op->getOpOperands()) operands.push_back(Numbered(operand));
    return operands;
  }

  Index IndexAt(mlir::Value value, int64_t position) const {
    return indexing_.Reshape(indexing_.Constant(position), TypeOf(value).elementCount(),
                             DimsOf(value));
  }

  ParsedModel parsed_{kModel};
  shape::ConstraintGraph facts_{ExprsOf(parsed_.model().getContext())};
  Indexing indexing_{facts_};
  std::vector<Primitive> primitives_;
};

TEST_F(InterfacesTest, EveryPrimitiveHasOneFormAndARuleInTheInterpreter) {
  std::set<std::string> seen;
  for (Primitive op : primitives_) {
    SCOPED_TRACE(*seen.insert(op->getName().getStringRef().str()).first);
    const bool forms[] = {IsSource(op), IsView(op), IsElementwise(op), IsScheduled(op),
                          IsLibraryCall(op)};
    EXPECT_EQ(llvm::count(forms, true), 1);
    EXPECT_EQ(IsSource(op), op->getNumOperands() == 0);
    EXPECT_TRUE(reference::Evaluate(op, OperandsOf(op)).ok());
  }
  std::set<std::string> all;
  for (mlir::RegisteredOperationName name :
       parsed_.model().getContext()->getRegisteredOperationsByDialect("pl")) {
    if (name.hasInterface<Primitive>()) all.insert(name.getStringRef().str());
  }
  EXPECT_EQ(seen, all);
}

TEST_F(InterfacesTest, IndexMapsNameTheElementsThatTheInterpreterMoves) {
  for (Primitive op : primitives_) {
    if (!IsView(op) && !Selects(op)) continue;
    SCOPED_TRACE(op->getName().getStringRef().str());
    const Array result = *reference::Evaluate(op, OperandsOf(op));
    std::set<std::pair<unsigned, int64_t>> read;
    for (int64_t position = 0; position < result.size(); ++position) {
      const Index index = IndexAt(op->getResult(0), position);
      const auto is_in_bounds = [&](mlir::OpOperand& operand) {
        return llvm::all_of_zip(indexing_.OperandIndex(operand, index), DimsOf(operand.get()),
                                [](shape::Expr at, shape::Expr size) {
                                  return at.constant() >= 0 && at.constant() < size.constant();
                                });
      };
      mlir::OpOperand* operand = llvm::find_if(op->getOpOperands(), is_in_bounds);
      ASSERT_NE(operand, op->getOpOperands().end());
      const unsigned number = operand->getOperandNumber();
      const Index source = indexing_.OperandIndex(*operand, index);
      const int64_t flat = *indexing_.Flatten({operand->get(), source}).constant();
      EXPECT_EQ(result.FloatAt(position), number * kOperandSpacing + flat);
      EXPECT_TRUE(read.emplace(number, flat).second || op.Repeats(number));
      if (IsOneToOne(op)) EXPECT_EQ(indexing_.ResultIndex(op, source), index);
    }
  }
}

TEST_F(InterfacesTest, AnOpWithoutAnIndexMapMayReadAnyElement) {
  auto matmul = mlir::cast<Primitive>(**parsed_.model().getBody()->getOps<MatmulOp>().begin());
  const Index read = matmul.OperandIndex(indexing_, 1, IndexAt(matmul->getResult(0), 0));
  for (auto [at, size] : llvm::zip_equal(read, DimsOf(matmul->getOperand(1))))
    EXPECT_EQ(at.extent(), size);
  EXPECT_TRUE(matmul.Repeats(1));
  EXPECT_EQ(matmul.AlignedOperands(), 0);
  EXPECT_FALSE(matmul.KeepsAxis(0));
}

// With its axes reversed and a new one in front, an op must give the same elements, reversed alike.
TEST_F(InterfacesTest, MovingTheAxesOfAnOpMovesThoseOfItsResult) {
  for (Primitive op : primitives_) {
    if (op.AlignedOperands() == 0) continue;
    SCOPED_TRACE(op->getName().getStringRef().str());
    const auto moved = [&](const Array& array) {
      const std::vector<int64_t>& dims = array.dims();
      Array result(array.dtype(), {1, dims[2], dims[1], dims[0]});
      const int64_t width = array.element_bytes();
      for (int64_t i = 0; i < array.size(); ++i) {
        const int64_t to =
            (i % dims[2] * dims[1] + i / dims[2] % dims[1]) * dims[0] + i / (dims[2] * dims[1]);
        std::copy_n(array.bytes().data() + i * width, width, result.mutable_data() + to * width);
      }
      return result;
    };
    std::vector<Array> operands = OperandsOf(op);
    const Array expected = moved(*reference::Evaluate(op, operands));
    for (unsigned i = 0; i < op.AlignedOperands(); ++i) operands[i] = moved(operands[i]);
    const TensorType type = TypeOf(op->getResult(0));
    op.MoveAxes({3, 2, 1}, 4);
    op->getResult(0).setType(
        type.withDims({indexing_.Constant(1), type.dim(2), type.dim(1), type.dim(0)}));
    const absl::StatusOr<Array> actual = reference::Evaluate(op, operands);
    ASSERT_TRUE(actual.ok()) << actual.status();
    EXPECT_EQ(ToText({*actual}), ToText({expected}));
  }
}

Array ArrayOf(DType dtype, const std::vector<int64_t>& values) {
  Array array(dtype, {std::ssize(values)});
  for (auto [i, value] : llvm::enumerate(values))
    IsFloat(dtype) ? array.SetFloat(i, value) : array.SetInteger(i, value);
  return array;
}

// A kind without a row, or with a dtype or an arity that the interpreter has no rule for, aborts.
TEST(MapKindsTest, TheTableCoversEveryKindAndAgreesWithTheInterpreter) {
  for (unsigned number = 0; number <= getMaxEnumValForMapKind(); ++number) {
    const MapKind kind = *symbolizeMapKind(number);
    const MapProperties& properties = PropertiesOf(kind);
    int dtypes = 0;
    for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32, DType::kU8, DType::kBool}) {
      if (!properties.takes(dtype)) continue;
      SCOPED_TRACE((stringifyMapKind(kind) + " of " + stringifyDType(dtype)).str());
      ++dtypes;
      const auto evaluate = [&](const std::vector<int64_t>& a, const std::vector<int64_t>& b) {
        const DType first = kind == MapKind::kSelect       ? DType::kBool
                            : kind == MapKind::kDequantize ? DType::kI8
                                                           : dtype;
        std::vector<Array> operands = {ArrayOf(first, a)};
        if (properties.arity == 3)
          operands.push_back(ArrayOf(kind == MapKind::kSelect ? dtype : first, a));
        if (properties.arity > 1) operands.push_back(ArrayOf(dtype, b));
        const DType result = properties.Has(MapProperties::kCompares) ? DType::kBool : dtype;
        return reference::EvaluateMap(kind, result, operands);
      };
      const bool faults = properties.Has(MapProperties::kDivides) && IsInteger(dtype);
      EXPECT_EQ(evaluate({1}, {0}).ok(), !faults);
      if (properties.arity != 2) continue;
      const std::vector<int64_t> a = {2, 7, 5, faults ? 1 : 0};
      const std::vector<int64_t> b = {3, 2, 5, 1};
      EXPECT_EQ(evaluate(a, b)->bytes() == evaluate(b, a)->bytes(),
                properties.Has(MapProperties::kCommutes));
    }
    EXPECT_GT(dtypes, 0);
  }
}

}  // namespace
}  // namespace pliant::ir
