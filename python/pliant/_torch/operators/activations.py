"""Activation functions, and softmax."""

import math
from typing import Any

import torch

from pliant._torch.allow_list import Operands, admit
from pliant._torch.operators.arithmetic import clamp, scaled
from pliant._torch.values import (
    FLOATS,
    NUMBERS,
    Value,
    at_least_1d,
    cast,
    equal,
    ints,
    op,
    size,
    where,
    with_rank_of,
)

COMPUTED = Operands.COMPUTED

admit("relu", NUMBERS, COMPUTED)(lambda x: op("Relu", x))
admit("hardtanh", FLOATS, COMPUTED)(clamp)
admit("silu", FLOATS, COMPUTED)(lambda x: x * op("Sigmoid", x))
admit("mish", FLOATS, COMPUTED)(lambda x: op("Mish", x))
admit("hardsigmoid", FLOATS, COMPUTED)(lambda x: clamp(x + 3, 0, 6) / 6)
admit("hardswish", FLOATS, COMPUTED)(lambda x: x * clamp(x + 3, 0, 6) / 6)


@admit("leaky_relu _prelu_kernel", FLOATS, COMPUTED, unrounded=["negative_slope"])
def _leaky_relu(x: Value, slope: Value) -> Value:
    return where(x > 0, x, x * slope)


@admit("threshold", FLOATS, COMPUTED, unrounded=["threshold"])
def _threshold(x: Value, limit: Value, value: Value) -> Value:
    return where(x <= limit, value, x)


@admit("gelu", FLOATS, COMPUTED, approximate=("none", "tanh"))
def _gelu(x: Value, *, approximate: str) -> Value:
    return op("Gelu", x, approximate=approximate)


@admit("elu", FLOATS, COMPUTED, unrounded=["alpha"])
def _elu(x: Value, alpha: Value, *, scale: Any, input_scale: Any) -> Value:
    return scaled(where(x < 0, op("Expm1", scaled(x, input_scale)) * alpha, x), scale)


@admit("celu", FLOATS, COMPUTED, unrounded=["alpha"])
def _celu(x: Value, alpha: Value) -> Value:
    return where(x < 0, op("Expm1", x / alpha) * alpha, x)


@admit("softplus", FLOATS, COMPUTED, unrounded=["beta", "threshold"])
def _softplus(x: Value, beta: Value, threshold: Value) -> Value:
    return where(x * beta > threshold, x, op("Log1p", op("Exp", x * beta)) / beta)


@admit("log_sigmoid_forward", FLOATS, COMPUTED)
def _log_sigmoid(x: Value) -> list[Value | None]:
    return [op("Min", x, 0) - op("Log1p", op("Exp", -abs(x))), None]


@admit("glu", FLOATS, COMPUTED)
def _glu(x: Value, *, dim: int) -> Value:
    whole = cast(size(x, dim), torch.int64)
    first, second = (
        op("Slice", x, ints([start]), ints([end]), ints([dim]))
        for start, end in ((0, whole / 2), (whole / 2, whole))
    )
    return first * op("Sigmoid", second)


@admit("_softmax", FLOATS, COMPUTED, half_to_float=[False])
def _softmax(x: Value, *, dim: int) -> Value:
    return with_rank_of(op("Softmax", at_least_1d(x), axis=dim), x)


@admit("_log_softmax", FLOATS, COMPUTED, half_to_float=[False])
def _log_softmax(x: Value, *, dim: int) -> Value:
    return with_rank_of(op("LogSoftmax", at_least_1d(x), axis=dim), x)


@admit("_safe_softmax", FLOATS, COMPUTED)
def _safe_softmax(x: Value, *, dim: int) -> Value:
    """A row that is -inf throughout gives zeros."""
    greatest = with_rank_of(op("ReduceMax", at_least_1d(x), ints([dim])), x)
    return where(equal(greatest, -math.inf), 0, _softmax(x, dim=dim))
