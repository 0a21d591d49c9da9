"""Element-wise arithmetic, comparisons and logic."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from pliant._torch.allow_list import Operands, admit
from pliant._torch.values import (
    ALL,
    BOOL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    WIDE_FLOATS,
    Value,
    cast,
    equal,
    op,
    require,
    rounded,
    where,
)

AS_RESULT, COMPARED, COMPUTED = Operands.AS_RESULT, Operands.COMPARED, Operands.COMPUTED


def _unary(kind: str) -> Callable[[Value], Value]:
    return lambda x: op(kind, x)


def _rounding(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x) if x.dtype.is_floating_point else x


def truncate(x: Value) -> Value:
    return where(x < 0, op("Ceil", x), op("Floor", x))


for _kind in (
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp", "Expm1"),
    *("Log", "Log1p", "Reciprocal", "Sigmoid", "Sin", "Sinh", "Sqrt", "Tan", "Tanh"),
):
    admit(_kind.lower(), FLOATS, COMPUTED)(_unary(_kind))
for _kind in ("Ceil", "Floor", "Round"):
    admit(_kind.lower(), NUMBERS, COMPUTED)(_rounding(_unary(_kind)))
admit("trunc", NUMBERS, COMPUTED)(_rounding(truncate))
admit("frac", FLOATS, COMPUTED)(lambda x: x - truncate(x))
admit("abs", NUMBERS, COMPUTED)(_unary("Abs"))
admit("neg", NUMBERS, COMPUTED)(_unary("Neg"))
admit("rsqrt", FLOATS, COMPUTED)(lambda x: op("Reciprocal", op("Sqrt", x)))
admit("exp2", FLOATS, COMPUTED)(lambda x: op("Pow", 2, x))
admit("sign sgn", NUMBERS, COMPUTED)(lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype))

# In f64, the logarithm of a power of the base rounds to the whole number that it should be.
admit("log2", FLOATS[:3], COMPUTED)(lambda x: op("Log", cast(x, torch.float64)) / math.log(2))
admit("log10", FLOATS[:3], COMPUTED)(lambda x: op("Log", cast(x, torch.float64)) / math.log(10))

admit("isnan", ALL)(lambda x: ~equal(x, x))
admit("isinf", FLOATS)(lambda x: op("IsInf", x))
admit("isposinf", FLOATS)(lambda x: equal(x, math.inf))
admit("isneginf", FLOATS)(lambda x: equal(x, -math.inf))
admit("eq.Tensor eq.Scalar", ALL, COMPARED)(equal)
admit("ne.Tensor ne.Scalar", ALL, COMPARED)(lambda a, b: ~equal(a, b))
for _name in ("lt", "le", "gt", "ge"):
    admit(f"{_name}.Tensor {_name}.Scalar", ALL, COMPARED)(getattr(operator, _name))

admit("logical_not", BOOL, AS_RESULT)(operator.invert)
admit("bitwise_not", BOOL + INTEGERS, AS_RESULT)(operator.invert)
for _name, _function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
    admit(f"logical_{_name}", BOOL, AS_RESULT)(_function)
    admit(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar", BOOL + INTEGERS, AS_RESULT)(_function)


def scaled(x: Value, factor: Any) -> Value:
    return x if factor == 1 else x * cast(factor, x.dtype)


@admit("add.Tensor add.Scalar", ALL, COMPUTED)
def _add(a: Value, b: Value, *, alpha: Any, result_dtype: torch.dtype) -> Value:
    return a + scaled(b, rounded(alpha, result_dtype))


@admit("sub.Tensor sub.Scalar", NUMBERS, COMPUTED)
def _sub(a: Value, b: Value, *, alpha: Any, result_dtype: torch.dtype) -> Value:
    return a - scaled(b, rounded(alpha, result_dtype))


@admit("rsub.Tensor rsub.Scalar", NUMBERS, COMPUTED)
def _rsub(a: Value, b: Value, *, alpha: Any, result_dtype: torch.dtype) -> Value:
    return _sub(b, a, alpha=alpha, result_dtype=result_dtype)


admit("mul.Tensor mul.Scalar", ALL, COMPUTED, unrounded=["other"])(operator.mul)
admit("div.Tensor div.Scalar true_divide.Tensor", FLOATS, COMPUTED, unrounded=["other"])(
    operator.truediv
)
admit("addcmul", NUMBERS, COMPUTED)(lambda x, a, b, *, value: x + scaled(a, value) * b)
admit("addcdiv", FLOATS, COMPUTED)(lambda x, a, b, *, value: x + scaled(a, value) / b)
admit("maximum", ALL, COMPUTED)(lambda a, b: op("Max", a, b))
admit("minimum", ALL, COMPUTED)(lambda a, b: op("Min", a, b))
admit("fmax", FLOATS, COMPUTED)(lambda a, b: where((a >= b) | op("IsNaN", b), a, b))
admit("fmin", FLOATS, COMPUTED)(lambda a, b: where((a <= b) | op("IsNaN", b), a, b))
admit("where.self", ALL, AS_RESULT)(lambda a, b, *, condition: where(condition, a, b))


@admit("masked_fill.Scalar masked_fill.Tensor", ALL, AS_RESULT)
def _masked_fill(x: Value, value: Value, *, mask: Value) -> Value:
    return where(mask, value, x)


@admit("fmod.Tensor fmod.Scalar", NUMBERS, COMPUTED)
def _fmod(a: Value, b: Value) -> Value:
    return op("Mod", a, b, fmod=1)


def _has_other_sign(rest: Value, divisor: Value) -> Value:
    return ~equal(rest, 0) & ((rest < 0) ^ (divisor < 0))


@admit("remainder.Tensor remainder.Scalar", NUMBERS, COMPUTED)
def remainder(a: Value, b: Value) -> Value:
    rest = _fmod(a, b)
    return where(_has_other_sign(rest, b), rest + b, rest)


@admit("floor_divide", INTEGERS + WIDE_FLOATS, COMPUTED)
def floor_divide(a: Value, b: Value) -> Value:
    """Agrees with `remainder`, which the floor of a rounded quotient does not: 1 // 0.1 is 9."""
    rest = _fmod(a, b)
    excess = cast(_has_other_sign(rest, b), a.dtype)
    if not a.dtype.is_floating_point:
        return a / b - excess
    quotient = (a - rest) / b - excess
    below = op("Floor", quotient)
    return where(equal(b, 0), a / b, below + cast(quotient - below > 0.5, a.dtype))


@admit("div.Tensor_mode", INTEGERS + WIDE_FLOATS, COMPUTED, rounding_mode=("floor", "trunc"))
def _rounded_div(a: Value, b: Value, *, rounding_mode: str) -> Value:
    return floor_divide(a, b) if rounding_mode == "floor" else _rounding(truncate)(a / b)


@admit("pow.Tensor_Tensor pow.Scalar", FLOATS, COMPUTED)
def _pow(base: Value, exponent: Value) -> Value:
    return op("Pow", base, exponent)


def power(x: Value, *, exponent: Any) -> Value:
    """PyTorch takes a square root for 0.5, which differs from a power at -0 and -inf."""
    if not x.dtype.is_floating_point:
        require(exponent in range(64), "is admitted for integers only with an exponent of 0 to 63")
    if exponent in (0.5, -0.5):
        return op("Sqrt", x) if exponent > 0 else op("Reciprocal", op("Sqrt", x))
    return _pow(x, cast(exponent, x.dtype))


@admit("pow.Tensor_Scalar", NUMBERS, COMPUTED)
def _pow_of_number(x: Value, *, exponent: Any, result_dtype: torch.dtype) -> Value:
    return power(x, exponent=rounded(exponent, result_dtype))


@admit("clamp clamp.Tensor", NUMBERS, COMPUTED)
def clamp(x: Value, least: Any, most: Any) -> Value:
    x = x if least is None else op("Max", x, least)
    return x if most is None else op("Min", x, most)


admit("clamp_min clamp_min.Tensor", NUMBERS, COMPUTED)(lambda x, least: clamp(x, least, None))
admit("clamp_max clamp_max.Tensor", NUMBERS, COMPUTED)(lambda x, most: clamp(x, None, most))


@admit("logit", WIDE_FLOATS, COMPUTED)
def _logit(x: Value, eps: Any) -> Value:
    if eps is not None:
        x = where(x < eps, eps, where(x > 1 - eps, 1 - eps, x))
    return op("Log", x / (1 - x))


@admit("lerp.Scalar", FLOATS, COMPUTED, unrounded=["weight"])
@admit("lerp.Tensor", FLOATS, COMPUTED)
def _lerp(start: Value, end: Value, weight: Value) -> Value:
    """Goes from the nearer end, so that a weight of 1 gives `end` exactly."""
    is_near_start = abs(weight) < 0.5
    step = where(is_near_start, weight, weight - 1) * (end - start)
    return where(is_near_start, start, end) + step


@admit("nan_to_num", FLOATS, COMPUTED)
def _nan_to_num(x: Value, nan: Any, posinf: Any, neginf: Any, *, result_dtype: Any) -> Value:
    most = torch.finfo(result_dtype).max
    result = where(op("IsNaN", x), 0 if nan is None else nan, x)
    result = where(equal(x, math.inf), most if posinf is None else posinf, result)
    return where(equal(x, -math.inf), -most if neginf is None else neginf, result)
