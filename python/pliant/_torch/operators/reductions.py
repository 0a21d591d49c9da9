"""Reductions, scans and sorting."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from pliant._torch.allow_list import Operands, admit
from pliant._torch.operators.arithmetic import power
from pliant._torch.values import (
    ALL,
    FLOATS,
    NUMBERS,
    Size,
    Value,
    at_least_1d,
    cast,
    equal,
    ints,
    op,
    require,
    reshape,
    size,
    where,
    widen,
    with_rank_of,
)

COMPUTED = Operands.COMPUTED
Dim = int | Sequence[int] | None


def _axes(x: Value, dim: Dim) -> list[int]:
    """To PyTorch, no axes mean all of them."""
    if x.rank == 0:
        return []
    listed = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis % x.rank for axis in listed]


def _reduce(kind: str, x: Value, axes: Sequence[int], keepdim: bool) -> Value:
    return op(f"Reduce{kind}", x, ints(axes), keepdims=keepdim) if axes else x


def _reduction(kind: str) -> Callable[..., Value]:
    return lambda x, *, dim, keepdim: _reduce(kind, x, _axes(x, dim), keepdim)


def _total(kind: str) -> Callable[[Value], Value]:
    return lambda x: _reduce(kind, x, range(x.rank), False)


for _whole, _along, _kind, _dtypes in (
    ("sum", "sum.dim_IntList", "Sum", (torch.int32, torch.int64, *FLOATS)),
    ("mean", "mean.dim", "Mean", FLOATS),
    ("prod", "prod.dim_int", "Prod", (torch.int64, torch.float32, torch.float64)),
    ("max", "amax", "Max", ALL),
    ("min", "amin", "Min", ALL),
):
    _unrounded = ["self"] if _kind == "Mean" else []
    admit(_whole, _dtypes, COMPUTED, unrounded=_unrounded)(_total(_kind))
    admit(_along, _dtypes, COMPUTED, unrounded=_unrounded)(_reduction(_kind))


def _any(flags: Value, axes: Sequence[int], keepdim: bool) -> Value:
    return _reduce("Max", cast(flags, torch.int32), axes, keepdim) > 0


@admit("any.dim any.dims", ALL)
def _any_along(x: Value, *, dim: Dim, keepdim: bool) -> Value:
    return _any(cast(x, torch.bool), [] if dim == [] else _axes(x, dim), keepdim)


@admit("all.dim all.dims", ALL)
def _all_along(x: Value, *, dim: Dim, keepdim: bool) -> Value:
    return ~_any(~cast(x, torch.bool), [] if dim == [] else _axes(x, dim), keepdim)


admit("any", ALL)(lambda x: _any_along(x, dim=None, keepdim=False))
admit("all", ALL)(lambda x: _all_along(x, dim=None, keepdim=False))


def _position(kind: str) -> Callable[..., Value]:
    def find(x: Value, *, dim: int | None, keepdim: bool) -> Value:
        if dim is not None and x.rank:
            return op(f"Arg{kind}", widen(x), axis=dim, keepdims=keepdim)
        place = op(f"Arg{kind}", reshape(widen(x), [-1]), axis=0)
        return reshape(place, [1] * x.rank if keepdim else [])

    return find


def _extreme(kind: str) -> Callable[..., list[Value]]:
    return lambda x, *, dim, keepdim: [
        part(kind)(widen(x), dim=dim, keepdim=keepdim) for part in (_reduction, _position)
    ]


for _kind in ("Max", "Min"):
    admit(f"arg{_kind.lower()}", NUMBERS)(_position(_kind))
    admit(f"{_kind.lower()}.dim", ALL)(_extreme(_kind))


@admit("var_mean.correction", FLOATS)
def variance_and_mean(x: Value, *, dim: Dim, correction: Any, keepdim: bool) -> list[Value]:
    """In f64, as in PyTorch, so that the squares do not overflow."""
    axes, wide = _axes(x, dim), cast(x, torch.float64)
    count = cast(math.prod(size(x, axis) for axis in axes), torch.float64)
    freedom = op("Max", count - cast(1 if correction is None else correction, torch.float64), 0)
    deviations = wide - _reduce("Mean", wide, axes, True)
    squares = _reduce("Sum", deviations * deviations, axes, keepdim)
    return [squares / freedom, _reduce("Mean", wide, axes, keepdim)]


@admit("var.correction", FLOATS)
def _variance(x: Value, *, dim: Dim, correction: Any, keepdim: bool) -> Value:
    return variance_and_mean(x, dim=dim, correction=correction, keepdim=keepdim)[0]


@admit("std.correction", FLOATS)
def _deviation(x: Value, *, dim: Dim, correction: Any, keepdim: bool) -> Value:
    return op("Sqrt", _variance(x, dim=dim, correction=correction, keepdim=keepdim))


@admit("logsumexp", FLOATS, COMPUTED)
def _logsumexp(x: Value, *, dim: Dim, keepdim: bool) -> Value:
    def shift(keep: bool) -> Value:
        greatest = _reduce("Max", x, axes, keep)
        return where(op("IsInf", greatest), 0, greatest)

    axes = _axes(x, dim)
    return op("Log", _reduce("Sum", op("Exp", x - shift(True)), axes, keepdim)) + shift(keepdim)


@admit("linalg_vector_norm", FLOATS, COMPUTED)
def vector_norm(x: Value, *, ord: Any, dim: Dim, keepdim: bool) -> Value:
    require(not isinstance(ord, Value), "takes an order that changes between calls")
    axes = _axes(x, dim)
    if ord == 0:
        return _reduce("Sum", cast(~equal(x, 0), x.dtype), axes, keepdim)
    has_one_term = all(x.shape[axis] == 1 for axis in axes) if axes else not dim
    if has_one_term or ord == 1:
        return _reduce("Sum", abs(x), axes, keepdim)
    if math.isinf(ord):
        return _reduce("Max" if ord > 0 else "Min", abs(x), axes, keepdim)
    return power(_reduce("Sum", power(abs(x), exponent=ord), axes, keepdim), exponent=1 / ord)


def _scan(kind: str) -> Callable[..., Value]:
    """PyTorch keeps a running total of floats in f64."""

    def scan(x: Value, *, dim: int) -> Value:
        rows = at_least_1d(cast(x, torch.float64) if x.dtype.is_floating_point else x)
        return with_rank_of(op(kind, rows, cast(dim, torch.int64)), x)

    return scan


admit("cumsum", NUMBERS, COMPUTED)(_scan("CumSum"))
admit("cumprod", (torch.int64, torch.float32, torch.float64), COMPUTED)(_scan("CumProd"))


def _top(x: Value, count: Size, dim: int, largest: bool) -> list[Value]:
    values = op("TopK", at_least_1d(widen(x)), ints([count]), axis=dim, largest=largest)
    values.operation.result_count = 2
    return [with_rank_of(part, x) for part in (values, replace(values, index=1, dtype=torch.int64))]


@admit("sort.stable", NUMBERS, stable=(False, True))
def _sort(x: Value, *, stable: bool, dim: int, descending: bool) -> list[Value | None]:
    """Unless it is stable, PyTorch's order of ties is an accident of its algorithm."""
    ordered, places = _top(x, size(at_least_1d(x), dim), dim, descending)
    return [ordered, places if stable else None]


@admit("sort", NUMBERS)
def _unstable_sort(x: Value, *, dim: int, descending: bool) -> list[Value | None]:
    return _sort(x, stable=False, dim=dim, descending=descending)


@admit("topk", NUMBERS)
def _topk(x: Value, *, k: Size, dim: int, largest: bool) -> list[Value | None]:
    """As for a sort that is not stable, the indices of ties would differ."""
    return [_top(x, k if x.rank else 1, dim, largest)[0], None]
