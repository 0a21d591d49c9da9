#include "compiler/codegen/elements/wide_math.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

#include "compiler/codegen/elements/approximations.h"

namespace pliant::codegen {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kMantissaBits = 52;
// Adding this rounds to an integer, and leaves it in the low bits.
constexpr double kRounder = 0x1.8p52;

Value Bits(Builder& b, Value x) { return b.Bitcast(x, b.I64()); }
Value HasSign(Builder& b, Value x) { return b.Less(Bits(b, x), 0); }
Value NegateIf(Builder& b, Value condition, Value x) { return b.Select(condition, b.Neg(x), x); }

// The first coefficient is 1, and the n-th is the one before it times ratio(n).
Value Series(Builder& b, Value x, int terms, double (*ratio)(double n)) {
  std::vector<double> coefficients = {1};
  for (int n = 1; n < terms; ++n) coefficients.push_back(coefficients.back() * ratio(n));
  return Polynomial(b, x, coefficients);
}

// x + x y / 3 + x y^2 / 5 + ..., for |y| < 0.04. That is atanh(x) if y is x^2, and atan(x) if -x^2.
Value ArcSeries(Builder& b, Value x, Value y) {
  return b.Mul(x, Series(b, y, 11, [](double n) { return (2 * n - 1) / (2 * n + 1); }));
}

// ---- Exponentials

// e^x - offset. It stops growing and shrinking well outside the range of f32.
Value ExpMinus(Builder& b, Value x, double offset) {
  constexpr double kLimit = 200;
  constexpr double kBias = 1023;
  x = AtLeast(b, AtMost(b, x, kLimit), -kLimit);
  const Value shifted = b.Fma(x, std::numbers::log2e, kRounder + kBias);
  const Value power = b.Bitcast(b.Apply(Binary::kShl, Bits(b, shifted), kMantissaBits), b.F64());
  const Value rest = b.Fma(b.Sub(shifted, kRounder + kBias), -ln2, x);
  const Value growth = b.Mul(rest, Series(b, rest, 12, [](double n) { return 1 / (n + 1); }));
  return b.Fma(growth, power, b.Sub(power, offset));
}

Value Exp(Builder& b, Value x) { return ExpMinus(b, x, 0); }
Value Expm1(Builder& b, Value x) { return b.Select(b.Equal(x, 0), x, ExpMinus(b, x, 1)); }

Value Sinh(Builder& b, Value x) {
  const Value growth = ExpMinus(b, x, 1);
  return b.Mul(b.Add(growth, b.Div(growth, b.Add(growth, 1))), 0.5);
}

Value Cosh(Builder& b, Value x) {
  const Value power = Exp(b, x);
  return b.Mul(b.Add(power, b.Div(1, power)), 0.5);
}

Value Tanh(Builder& b, Value x) {
  const Value growth = ExpMinus(b, b.Mul(x, 2), 1);
  return b.Div(growth, b.Add(growth, 2));
}

// This series has no negative term, so nothing cancels.
Value Erf(Builder& b, Value x) {
  constexpr double kRoundsToOne = 4;
  x = AtMost(b, x, kRoundsToOne);
  const Value square = b.Mul(x, x);
  const Value sum = b.Mul(x, Series(b, square, 52, [](double n) { return 2 / (2 * n + 1); }));
  return b.Mul(b.Mul(sum, 2 * std::numbers::inv_sqrtpi), Exp(b, b.Neg(square)));
}

// ---- Logarithms

// x is not denormal, as no f32 is in f64.
Value Log(Builder& b, Value x) {
  constexpr auto kLeastMantissa = std::bit_cast<int64_t>(std::numbers::sqrt2 / 2);
  const Value exponent = b.Apply(Binary::kShr, b.Sub(Bits(b, x), kLeastMantissa), kMantissaBits);
  const Value mantissa =
      b.Bitcast(b.Sub(Bits(b, x), b.Apply(Binary::kShl, exponent, kMantissaBits)), b.F64());
  const Value ratio = b.Div(b.Sub(mantissa, 1), b.Add(mantissa, 1));
  const Value fraction = b.Mul(ArcSeries(b, ratio, b.Mul(ratio, ratio)), 2);
  Value result = b.Fma(b.Convert(exponent, b.F64()), ln2, fraction);
  result = b.Select(b.Less(x, kInfinity), result, x);
  result = b.Select(b.Equal(x, 0), -kInfinity, result);
  return b.Select(b.Less(x, 0), kNan, result);
}

Value Log1p(Builder& b, Value x) {
  constexpr double kLostInSum = 0x1p-18;
  const Value near_zero = b.Mul(x, Polynomial(b, x, {1, -0.5, 1.0 / 3}));
  return b.Select(b.Less(b.Abs(x), kLostInSum), near_zero, Log(b, b.Add(x, 1)));
}

Value Asinh(Builder& b, Value x) {
  const Value excess = b.Div(b.Mul(x, x), b.Add(b.Sqrt(b.Fma(x, x, 1)), 1));
  return b.Select(b.Equal(x, kInfinity), x, Log1p(b, b.Add(x, excess)));
}

Value Acosh(Builder& b, Value x) {
  return b.Select(b.Less(x, 1), kNan, Log(b, b.Add(x, b.Sqrt(b.Fma(x, x, -1)))));
}

Value Atanh(Builder& b, Value x) { return b.Mul(Log1p(b, b.Div(b.Mul(x, 2), b.Sub(1, x))), 0.5); }

Value Pow(Builder& b, Value x, Value y) {
  const auto is_integer = [&](Value z) { return b.Equal(b.Floor(z), z); };
  const Value size = b.Abs(x);
  Value result = b.Select(b.Or(b.Equal(size, 1), b.Equal(y, 0)), 1, Exp(b, b.Mul(y, Log(b, size))));
  const Value is_odd = b.And(is_integer(y), b.Not(is_integer(b.Mul(y, 0.5))));
  result = NegateIf(b, b.And(HasSign(b, x), is_odd), result);
  const Value needs_integer = b.And(b.Less(x, 0), b.Less(size, kInfinity));
  return b.Select(b.And(needs_integer, b.Not(is_integer(y))), kNan, result);
}

// ---- Angles

// An angle as a number of right angles, right only modulo 4, and the sine and cosine of the rest.
struct Angle {
  Value quadrant, sine, cosine;

  Value Sine(Builder& b, int more_quadrants) const {
    const Value turned = b.Add(quadrant, more_quadrants);
    return NegateIf(b, b.Equal(b.And(turned, 2), 2),
                    b.Select(b.Equal(b.And(turned, 1), 1), cosine, sine));
  }
};

// An f32 times 24 bits of 2 / pi is exact in f64, and so is dropping its whole turns. The sum is
// exact too for as long as it can still cancel.
Angle ReduceAngle(Builder& b, Value x) {
  constexpr int kDigitBits = 24;
  constexpr double kTwoOverPi[] = {0xA2F983, 0x6E4E44, 0x1529FC, 0x2757D1, 0xF534DD,
                                   0xC0DB62, 0x95993C, 0x439041, 0xFE5163};
  Value fraction = b.Constant(0, b.F64());
  Value quadrants = b.Constant(kRounder, b.F64());
  int exponent = 0;
  for (const double digit : kTwoOverPi) {
    exponent -= kDigitBits;
    const Value turns = b.Mul(x, std::ldexp(digit / 4, exponent));
    fraction = b.Fma(b.Sub(turns, b.Round(turns)), 4, fraction);
    const Value whole = b.Round(fraction);
    fraction = b.Sub(fraction, whole);
    quadrants = b.Add(quadrants, whole);
  }
  const Value rest = b.Mul(fraction, pi / 2);
  const Value square = b.Mul(rest, rest);
  return {Bits(b, quadrants),
          b.Mul(rest, Series(b, square, 8, [](double n) { return -1 / (2 * n * (2 * n + 1)); })),
          Series(b, square, 9, [](double n) { return -1 / (2 * n * (2 * n - 1)); })};
}

Value Sin(Builder& b, Value x) { return ReduceAngle(b, x).Sine(b, 0); }
Value Cos(Builder& b, Value x) { return ReduceAngle(b, x).Sine(b, 1); }

Value Tan(Builder& b, Value x) {
  const Angle angle = ReduceAngle(b, x);
  return b.Div(angle.Sine(b, 0), angle.Sine(b, 1));
}

// Halves the angle twice.
Value Atan(Builder& b, Value x) {
  const Value is_steep = b.Less(1, x);
  x = b.Select(is_steep, b.Div(1, x), x);
  for (int i = 0; i < 2; ++i) x = b.Div(x, b.Add(b.Sqrt(b.Fma(x, x, 1)), 1));
  const Value angle = b.Mul(ArcSeries(b, x, b.Neg(b.Mul(x, x))), 4);
  return b.Select(is_steep, b.Sub(pi / 2, angle), angle);
}

Value Asin(Builder& b, Value x) { return Atan(b, b.Div(x, b.Sqrt(b.Sub(1, b.Mul(x, x))))); }

Value Acos(Builder& b, Value x) {
  return b.Mul(Atan(b, b.Sqrt(b.Div(b.Sub(1, x), b.Add(x, 1)))), 2);
}

// ---- The remainder

// Long division, in digits short enough that each step is exact. A quotient is below 2^277.
Value Fmod(Builder& b, Value x, Value y) {
  constexpr int kDigitBits = 28;
  constexpr int kDigits = 10;
  const Values start = {b.Abs(x), b.Mul(b.Abs(y), std::ldexp(1.0, kDigitBits * (kDigits - 1)))};
  const Values end = b.For(0, kDigits, 1, start, [&](Value /*step*/, ValueRange state) -> Values {
    const Value rest = state[0];
    const Value divisor = state[1];
    const Value is_done = b.Less(rest, divisor);
    const auto subtract = [&] {
      const Value digit = b.Floor(b.Div(rest, divisor));
      return b.Select(is_done, rest, b.Fma(b.Neg(digit), divisor, rest));
    };
    return {b.If(b.AnyLane(b.Not(is_done)), subtract, [&] { return rest; }),
            b.Mul(divisor, std::ldexp(1.0, -kDigitBits))};
  });
  return NegateIf(b, HasSign(b, x), end[0]);
}

// An odd or even function is only given arguments without a sign.
enum class Symmetry { kNone, kOdd, kEven };

struct Function {
  llvm::StringRef name;
  Value (*of_one)(Builder&, Value);
  Symmetry symmetry = Symmetry::kNone;
  Value (*of_two)(Builder&, Value, Value) = nullptr;
};

constexpr Function kFunctions[] = {
    {"acosf", Acos},
    {"acoshf", Acosh},
    {"asinf", Asin, Symmetry::kOdd},
    {"asinhf", Asinh, Symmetry::kOdd},
    {"atanf", Atan, Symmetry::kOdd},
    {"atanhf", Atanh, Symmetry::kOdd},
    {"cosf", Cos, Symmetry::kEven},
    {"coshf", Cosh, Symmetry::kEven},
    {"erff", Erf, Symmetry::kOdd},
    {"expf", Exp},
    {"expm1f", Expm1},
    {"log1pf", Log1p},
    {"logf", Log},
    {"sinf", Sin, Symmetry::kOdd},
    {"sinhf", Sinh, Symmetry::kOdd},
    {"tanf", Tan, Symmetry::kOdd},
    {"tanhf", Tanh, Symmetry::kOdd},
    {.name = "fmodf", .of_two = Fmod},
    {.name = "powf", .of_two = Pow},
};

void Define(Builder& b, const Function& function, const std::string& name, mlir::Type type) {
  const llvm::SmallVector<mlir::Type> types(function.of_two != nullptr ? 2 : 1, type);
  b.Define(name, Builder::Linkage::kPrivate, types, type, [&](ValueRange parameters) {
    const Value x = b.Convert(parameters[0], b.F64());
    if (function.of_two != nullptr)
      return b.Convert(function.of_two(b, x, b.Convert(parameters[1], b.F64())), b.F32());
    const Value y = function.of_one(b, function.symmetry == Symmetry::kNone ? x : b.Abs(x));
    return b.Convert(function.symmetry == Symmetry::kOdd ? NegateIf(b, HasSign(b, x), y) : y,
                     b.F32());
  });
}

// Null if there is no such function, or the target has its own.
Value CallWithVectors(Builder& b, const std::string& name, ValueRange operands) {
  const Function* function =
      llvm::find_if(kFunctions, [&](const Function& each) { return each.name == name; });
  if (function == std::end(kFunctions) || b.IsDefined(name)) return {};
  const mlir::Type type = b.VectorOf(b.F32());
  const std::string own = name + "_of_vectors";
  if (!b.IsDefined(own)) Define(b, *function, own, type);
  Values arguments;
  for (Value operand : operands) arguments.push_back(b.Splat(operand));
  const Value result = b.Call(own, arguments, type);
  return llvm::any_of(operands, IsVector) ? result : b.Lane(result, 0);
}

}  // namespace

void DefineWideMath(Builder& b) {
  for (const Function& function : kFunctions) Define(b, function, function.name.str(), b.F32());
}

bool HasWideMath(const Builder& b) { return b.IsDefined(kFunctions[0].name.str()); }

Value CallMathLibrary(Builder& b, llvm::StringRef function, ValueRange operands) {
  const mlir::Type type = ElementTypeOf(operands.front());
  const std::string name = function.str() + (type.isF32() ? "f" : "");
  if (const Value result = CallWithVectors(b, name, operands)) return result;
  if (llvm::none_of(operands, IsVector)) return b.Call(name, operands, type);
  Values results;
  for (int lane = 0; lane < b.lanes(); ++lane) {
    Values arguments;
    for (Value operand : operands) arguments.push_back(b.Lane(operand, lane));
    results.push_back(b.Call(name, arguments, type));
  }
  return b.FromLanes(results);
}

}  // namespace pliant::codegen
