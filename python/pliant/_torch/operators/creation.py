"""Operators that make a tensor, or copy one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from pliant._torch.allow_list import Operands, admit
from pliant._torch.values import (
    ALL,
    FLOATS,
    WIDE_FLOATS,
    Size,
    Value,
    arange,
    cast,
    convert,
    equal,
    expand,
    op,
    require,
    sizes,
    unsqueeze,
    where,
)

_RANGE_TYPES = (torch.int32, torch.int64, *FLOATS)

admit("alias clone detach lift_fresh_copy", ALL)(lambda x: x)
admit("scalar_tensor", ALL, Operands.AS_RESULT)(lambda number: number)


@admit("_to_copy prims::convert_element_type", ALL)
def _convert(x: Value, *, result_dtype: torch.dtype) -> Value:
    return convert(x, result_dtype)


@admit("copy fill.Scalar fill.Tensor full_like", ALL)
def _fill(x: Value, source: Any, *, result_dtype: torch.dtype) -> Value:
    return expand(convert(source, result_dtype), sizes(x))


@admit("full", ALL)
def _full(*, size: Sequence[Size], fill_value: Any, result_dtype: torch.dtype) -> Value:
    return expand(convert(fill_value, result_dtype), size)


@admit("new_full", ALL)
def _new_full(_: Value, *, size: Sequence[Size], fill_value: Any, result_dtype: Any) -> Value:
    return _full(size=size, fill_value=fill_value, result_dtype=result_dtype)


def _filled_with(number: int) -> tuple[Callable[..., Value], ...]:
    """The translations of `ones`, `new_ones` and `ones_like`, for any number."""
    return (
        lambda *, size, result_dtype: expand(cast(number, result_dtype), size),
        lambda _, *, size, result_dtype: expand(cast(number, result_dtype), size),
        lambda x, *, result_dtype: expand(cast(number, result_dtype), sizes(x)),
    )


for _number, _operators in (
    (0, ("zeros empty.memory_format", "new_zeros new_empty", "zeros_like empty_like")),
    (1, ("ones", "new_ones", "ones_like")),
):
    for _names, _translation in zip(_operators, _filled_with(_number), strict=True):
        admit(_names, ALL)(_translation)


@admit("arange.start_step", _RANGE_TYPES)
def _arange(*, start: Any, end: Any, step: Any, result_dtype: torch.dtype) -> Value:
    bounds = start, end, step
    if all(
        bound.dtype == torch.int64 if isinstance(bound, Value) else isinstance(bound, int)
        for bound in bounds
    ):
        return arange(start, end, step)
    require(
        result_dtype in FLOATS and not any(isinstance(bound, Value) for bound in bounds),
        "is admitted with floats only for a constant range of floats",
    )
    places = cast(arange(0, math.ceil((end - start) / step)), torch.float64)
    return places * float(step) + float(start)


@admit("arange.start", _RANGE_TYPES)
def _arange_between(*, start: Any, end: Any, result_dtype: torch.dtype) -> Value:
    return _arange(start=start, end=end, step=1, result_dtype=result_dtype)


@admit("arange", _RANGE_TYPES)
def _arange_to(*, end: Any, result_dtype: torch.dtype) -> Value:
    return _arange(start=0, end=end, step=1, result_dtype=result_dtype)


@admit("linspace", WIDE_FLOATS)
def _linspace(*, start: Any, end: Any, steps: Size, result_dtype: torch.dtype) -> Value:
    """As in PyTorch, each half is counted from its own end."""
    first, last = cast(start, result_dtype), cast(end, result_dtype)
    count, places = cast(steps, torch.int64), arange(0, steps)
    step = (last - first) / cast(op("Max", count - 1, 1), result_dtype)
    rising = first + step * cast(places, result_dtype)
    falling = last - step * cast(count - 1 - places, result_dtype)
    return where(places < op("Max", count / 2, 1), rising, falling)


@admit("eye.m", ALL)
def _eye(*, n: Size, m: Size) -> Value:
    return equal(unsqueeze(arange(0, n), 1), arange(0, m))


admit("eye", ALL)(lambda *, n: _eye(n=n, m=n))
