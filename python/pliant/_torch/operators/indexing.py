"""Operators that read or write at positions that a tensor gives."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from pliant._torch.allow_list import admit
from pliant._torch.operators.arithmetic import scaled
from pliant._torch.values import (
    ALL,
    BOOL,
    FLOATS,
    INTEGERS,
    WIDE_FLOATS,
    Value,
    at_least_1d,
    cast,
    expand,
    ints,
    inverse,
    op,
    require,
    reshape,
    size,
    sizes,
    transpose,
    unsqueeze,
    where,
    with_rank_of,
)

_SUMMED = INTEGERS + WIDE_FLOATS  # PyTorch rounds each partial sum of 16-bit floats.
Indices = Sequence[Value | None]


def _from_start(index: Value) -> Value:
    """Puts a negative index out of range: PyTorch refuses it where ONNX counts from the end."""
    require(index.dtype in (torch.int32, torch.int64), f"takes an index of {index.dtype}")
    return replace(where(index < 0, torch.iinfo(index.dtype).max, index), dims=index.dims)


@admit("embedding", FLOATS, scale_grad_by_freq=(False, True), sparse=(False, True))
def _embedding(table: Value, indices: Value, _padding_index: int) -> Value:
    return op("Gather", table, _from_start(indices), axis=0)


@admit("index_select", ALL)
def _index_select(x: Value, *, dim: int, index: Value) -> Value:
    return with_rank_of(op("Gather", at_least_1d(x), at_least_1d(_from_start(index)), axis=dim), x)


def _require_same_rank(x: Value, index: Value) -> None:
    is_same = max(x.rank, 1) == max(index.rank, 1)
    require(is_same, "is admitted only with an index of the tensor's rank")


@admit("gather", ALL)
def _gather(x: Value, *, dim: int, index: Value) -> Value:
    _require_same_rank(x, index)
    places = at_least_1d(_from_start(index))
    return with_rank_of(op("GatherElements", at_least_1d(x), places, axis=dim), index)


def _scatter(x: Value, dim: int, index: Value, source: Value, reduction: str = "none") -> Value:
    """`source` has the shape of `index`, but a rank of at least 1."""
    _require_same_rank(x, index)
    places = at_least_1d(_from_start(index))
    result = op("ScatterElements", at_least_1d(x), places, source, axis=dim, reduction=reduction)
    return with_rank_of(result, x)


def _cut_to(source: Value, index: Value) -> Value:
    _require_same_rank(source, index)
    ends = sizes(at_least_1d(index))
    return op("Slice", at_least_1d(source), ints([0] * len(ends)), ints(ends))


@admit("scatter.src", ALL)
def _scatter_tensor(x: Value, *, dim: int, index: Value, src: Value) -> Value:
    return _scatter(x, dim, index, _cut_to(src, index))


@admit("scatter.value", ALL)
def _scatter_number(x: Value, *, dim: int, index: Value, value: Any) -> Value:
    return _scatter(x, dim, index, expand(cast(value, x.dtype), sizes(at_least_1d(index))))


@admit("scatter_add", _SUMMED)
def _scatter_add(x: Value, *, dim: int, index: Value, src: Value) -> Value:
    return _scatter(x, dim, index, _cut_to(src, index), "add")


@admit("scatter_reduce.two", _SUMMED, reduce=("sum", "prod", "amax", "amin"))
def _scatter_reduce(
    x: Value, *, dim: int, index: Value, src: Value, reduce: str, include_self: bool
) -> Value:
    least, most = -math.inf, math.inf
    if x.dtype in INTEGERS:
        least, most = torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max
    kinds = {"sum": ("add", 0), "prod": ("mul", 1), "amax": ("max", least), "amin": ("min", most)}
    reduction, neutral = kinds[reduce]
    if not include_self:
        x = replace(_scatter_number(x, dim=dim, index=index, value=neutral), dims=x.dims)
    return _scatter(x, dim, index, _cut_to(src, index), reduction)


def _scatter_slices(x: Value, dim: int, index: Value, source: Value, reduction: str) -> Value:
    rows = at_least_1d(source)
    places = unsqueeze(at_least_1d(index), *range(1, rows.rank - dim % rows.rank))
    return _scatter(x, dim, replace(expand(places, sizes(rows)), dims=rows.dims), rows, reduction)


@admit("index_add", _SUMMED)
def _index_add(x: Value, *, dim: int, index: Value, source: Value, alpha: Any) -> Value:
    return _scatter_slices(x, dim, index, replace(scaled(source, alpha), dims=source.dims), "add")


@admit("index_copy", ALL)
def _index_copy(x: Value, *, dim: int, index: Value, source: Value) -> Value:
    return _scatter_slices(x, dim, index, source, "none")


@admit("nonzero", ALL)
def _nonzero(x: Value) -> Value:
    require(x.rank > 0, "is not admitted for a tensor of rank 0")
    return transpose(op("NonZero", x), [1, 0])


class _Selection:
    """What `x[indices]` selects, as positions along some axes of `x`.

    The positions broadcast to a shape of `rank` dims. Those take the place of the indexed axes if
    the axes are adjacent, and otherwise come first.
    """

    def __init__(self, x: Value, indices: Indices) -> None:
        self.positions: list[Value] = []
        self.axes: list[int] = []
        axis = 0
        for index in indices:
            parts = [] if index is None else self._as_positions(index)
            self.positions += parts
            self.axes += range(axis, axis + len(parts))
            axis += max(len(parts), 1)
        require(bool(self.axes), "is admitted only with an index")
        self.rank = max(part.rank for part in self.positions)
        others = [axis for axis in range(x.rank) if axis not in self.axes]
        self.indexed_first = self.axes + others
        self.other_sizes = [size(x, axis) for axis in others]
        is_adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1
        before = self.rank + (self.axes[0] if is_adjacent else 0)
        # How PyTorch orders the axes of what GatherND gives
        self.order = [
            *range(self.rank, before),
            *range(self.rank),
            *range(before, self.rank + len(others)),
        ]

    @staticmethod
    def _as_positions(index: Value) -> list[Value]:
        if index.dtype not in (torch.bool, torch.uint8):
            return [cast(index, torch.int64)]
        rows = _nonzero(index)
        return [
            replace(op("Gather", rows, cast(axis, torch.int64), axis=1), dims=("count",))
            for axis in range(index.rank)
        ]

    def common_shape(self) -> Value:
        return op("Shape", op("Max", *self.positions))

    def coordinates(self) -> Value:
        parts = (op("Expand", part, self.common_shape()) for part in self.positions)
        return op("Concat", *(unsqueeze(part, -1) for part in parts), axis=-1)


@admit("index.Tensor _unsafe_index.Tensor", ALL)
def _index(x: Value, *, indices: Indices) -> Value:
    chosen = _Selection(x, indices)
    if len(chosen.axes) == 1:
        return op("Gather", x, chosen.positions[0], axis=chosen.axes[0])
    picked = op("GatherND", transpose(x, chosen.indexed_first), chosen.coordinates())
    return transpose(picked, chosen.order)


@admit("index_put", ALL)
def _index_put(x: Value, *, indices: Indices, values: Value, accumulate: bool) -> Value:
    require(not accumulate or x.dtype in _SUMMED, f"is not admitted to accumulate {x.dtype}")
    mask, source = indices[0], cast(values, x.dtype)
    is_one_value = all(dim == 1 for dim in values.shape) and not accumulate
    if is_one_value and len(indices) == 1 and mask is not None and mask.dtype in BOOL:
        return where(unsqueeze(mask, *range(mask.rank, x.rank)), reshape(source, []), x)
    chosen = _Selection(x, indices)
    missing = len(chosen.order) - values.rank
    require(missing >= 0, "is not admitted with values of a greater rank than their place")
    updates = transpose(unsqueeze(source, *range(missing)), inverse(chosen.order))
    shape = op("Concat", chosen.common_shape(), ints(chosen.other_sizes), axis=0)
    result = op(
        "ScatterND",
        transpose(x, chosen.indexed_first),
        chosen.coordinates(),
        op("Expand", updates, shape),
        reduction="add" if accumulate else "none",
    )
    return transpose(result, inverse(chosen.indexed_first))
