// A number as the sum of two f32 scalars, which together have about 47 significant bits.
//
// It has the range of one f32, and less precision close to 0. An infinite operand gives NaN.
#ifndef PLIANT_COMPILER_CODEGEN_ELEMENTS_FLOAT_PAIR_H_
#define PLIANT_COMPILER_CODEGEN_ELEMENTS_FLOAT_PAIR_H_

#include "compiler/codegen/elements/builder.h"

namespace pliant::codegen {

struct FloatPair {
  static FloatPair Of(Builder& b, Value x) { return {&b, x, b.Constant(0, b.F32())}; }
  static FloatPair Of(Builder& b, double x) {
    const double high = static_cast<float>(x);
    return {&b, b.Constant(high, b.F32()), b.Constant(x - high, b.F32())};
  }

  // The exact sum of two f32, of which the first is 0 or at least as large.
  static FloatPair OfOrdered(Builder& b, Value large, Value small) {
    const Value sum = b.Apply(Binary::kExactAdd, large, small);
    return {&b, sum, b.Sub(small, b.Sub(sum, large))};
  }

  static FloatPair Select(Value condition, const FloatPair& x, const FloatPair& y) {
    return {x.b, x.b->Select(condition, x.high, y.high), x.b->Select(condition, x.low, y.low)};
  }

  FloatPair operator-() const { return {b, b->Neg(high), b->Neg(low)}; }

  FloatPair operator+(const FloatPair& y) const {
    const Value sum = b->Apply(Binary::kExactAdd, high, y.high);
    const Value of_y = b->Sub(sum, high);
    const Value lost = b->Add(b->Sub(high, b->Sub(sum, of_y)), b->Sub(y.high, of_y));
    return OfOrdered(*b, sum, b->Add(lost, b->Add(low, y.low)));
  }
  FloatPair operator-(const FloatPair& y) const { return *this + -y; }

  FloatPair operator*(const FloatPair& y) const {
    const Value product = b->Apply(Binary::kExactMul, high, y.high);
    const Value lost = b->CancellingFma(high, y.high, b->Neg(product));
    return OfOrdered(*b, product, b->Fma(high, y.low, b->Fma(low, y.high, lost)));
  }

  FloatPair operator/(const FloatPair& y) const {
    const Value guess = b->Div(high, y.high);
    return OfOrdered(*b, guess, b->Div((*this - y * Of(*b, guess)).high, y.high));
  }

  FloatPair Sqrt() const {
    const FloatPair guess = Of(*b, b->Sqrt(high));
    const Value step = b->Div((*this - guess * guess).high, b->Add(guess.high, guess.high));
    return OfOrdered(*b, guess.high, b->Select(b->Equal(high, 0), 0, step));
  }

  FloatPair operator+(double y) const { return *this + Of(*b, y); }
  FloatPair operator-(double y) const { return *this + Of(*b, -y); }
  FloatPair operator*(double y) const { return *this * Of(*b, y); }

  Builder* b;
  Value high;  // The nearest f32
  Value low;
};

}  // namespace pliant::codegen

#endif  // PLIANT_COMPILER_CODEGEN_ELEMENTS_FLOAT_PAIR_H_
