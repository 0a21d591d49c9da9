// ONNX ops that work out the dims, bound and error of their results.
//
// A result is exact if its type holds it whatever the order of the arithmetic. Otherwise its error
// is a first-order bound, which stays small because large operands are tamed first.
#ifndef PLIANT_TESTS_COMPILER_PROPERTY_OPERATIONS_H_
#define PLIANT_TESTS_COMPILER_PROPERTY_OPERATIONS_H_

#include <optional>
#include <string>

#include "tests/compiler/property/graph_builder.h"

namespace pliant::property {

// The most by which one rounding changes a number, relative to it.
double Roundoff(DType dtype);
// The same for a sum of `count` terms, relative to the sum of their magnitudes.
double SumRoundoff(DType dtype, const Dim& count);

DType RandomDType(GraphBuilder& g);
Value WithDims(Value value, Dims dims);
Value BoolOf(Dims dims);
// The type of a value whose elements come from `a` or from `b`.
Value Either(const Value& a, const Value& b, Dims dims);
// Absent unless the two are sure to fit.
std::optional<Dims> BroadcastDims(GraphBuilder& g, const Dims& a, const Dims& b);

// `x` must be exact unless `dtype` is a float.
Value Cast(GraphBuilder& g, const Value& x, DType dtype);
// Folds an exact number into 0 to 7 so that a wrong element stays wrong.
Value Wrap(GraphBuilder& g, const Value& x);
// Brings a number within `limit`.
Value Tame(GraphBuilder& g, const Value& x, double limit = 16);
// A tame f32, or a tame `x` if that is a float already.
Value AsFloat(GraphBuilder& g, const Value& x);
Value AsNumber(GraphBuilder& g, const Value& x);

// Add, Sub, Mul, Min or Max.
Value Arithmetic(GraphBuilder& g, const std::string& op, Value x, Value y);
Value Where(GraphBuilder& g, const Value& condition, const Value& x, const Value& y);
Value Transpose(GraphBuilder& g, const Value& x, const Ints& permutation);
Value SwapLastAxes(GraphBuilder& g, const Value& x);
Value Reshape(GraphBuilder& g, const Value& x, const Dims& dims);
// The i64 positions along an axis of `x`, with 1 for each later axis.
Value Iota(GraphBuilder& g, const Value& x, int64_t axis);

// Completes `sum`, which so far describes one of its `count` terms.
Value Summed(Value sum, const Dim& count);
// Divides a sum by its count, if it is inexact and its error would otherwise grow with the shape.
Value Averaged(GraphBuilder& g, const Value& sum, const Dim& count, const Value& near);
// The type of a matrix product, for ranks of 2 or more. Adds its work to the graph's cost.
Value ProductOf(GraphBuilder& g, const Value& x, const Value& y);
Value Matmul(GraphBuilder& g, const Value& x, const Value& y);
Value Softmax(GraphBuilder& g, const Value& x, int64_t axis);

// An old or new value of `dtype` that broadcasts with `x`.
Value Partner(GraphBuilder& g, const Value& x, DType dtype);
// An old or new value with just these dims.
Value Filled(GraphBuilder& g, DType dtype, const Dims& dims, const Value& near);

}  // namespace pliant::property

#endif  // PLIANT_TESTS_COMPILER_PROPERTY_OPERATIONS_H_
