"""Views, slices, joins and padding: operators that move elements by their positions alone."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from pliant._torch import values
from pliant._torch.allow_list import Operands, admit
from pliant._torch.values import (
    ALL,
    FLOATS,
    Size,
    Value,
    arange,
    cast,
    equal,
    expand,
    ints,
    op,
    require,
    reshape,
    sizes,
    squeeze,
    transpose,
    unsqueeze,
    where,
)

_END = 2**63 - 1
Ints = Sequence[int]

admit("view _unsafe_view", ALL)(lambda x, *, size: reshape(x, size))
admit("expand", ALL)(lambda x, *, size: expand(x, [1 if dim == -1 else dim for dim in size]))
admit("unsqueeze", ALL)(lambda x, *, dim: unsqueeze(x, dim))
admit("permute", ALL)(lambda x, *, dims: transpose(x, [dim % x.rank for dim in dims]))
admit("t", ALL)(lambda x: transpose(x, range(x.rank)[::-1]))
admit("tril", ALL)(lambda x, *, diagonal: op("Trilu", x, cast(diagonal, torch.int64), upper=0))
admit("triu", ALL)(lambda x, *, diagonal: op("Trilu", x, cast(diagonal, torch.int64), upper=1))


@admit("transpose.int", ALL)
def _transpose(x: Value, *, dim0: int, dim1: int) -> Value:
    order = list(range(max(x.rank, 1)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return transpose(x, order)


@admit("squeeze.dim squeeze.dims", ALL)
def _squeeze(x: Value, *, dim: int | Sequence[int]) -> Value:
    listed = [dim] if isinstance(dim, int) else dim
    return squeeze(x, *(axis for axis in listed if x.rank and x.shape[axis] == 1))


admit("squeeze", ALL)(lambda x: _squeeze(x, dim=range(x.rank)))


@admit("slice.Tensor", ALL)
def _slice(x: Value, *, dim: int, start: Size | None, end: Size | None, step: Size = 1) -> Value:
    start, end = 0 if start is None else start, _END if end is None else end
    if (start, end, step) == (0, _END, 1):
        return x
    return op("Slice", x, ints([start]), ints([end]), ints([dim]), ints([step]))


@admit("select.int", ALL)
def _select(x: Value, *, dim: int, index: Size) -> Value:
    return op("Gather", x, cast(index, torch.int64), axis=dim)


@admit("split_with_sizes", ALL)
def _split_with_sizes(x: Value, *, split_sizes: Sequence[Size], dim: int) -> list[Value]:
    bounds = itertools.pairwise([0, *itertools.accumulate(split_sizes)])
    return [_slice(x, dim=dim, start=start, end=end) for start, end in bounds]


@admit("split.Tensor", ALL)
def _split(x: Value, *, split_size: Size, dim: int, result_count: int) -> list[Value]:
    """Slice shortens the last piece."""
    return _split_with_sizes(x, split_sizes=[split_size] * result_count, dim=dim)


@admit("unbind.int", ALL)
def _unbind(x: Value, *, dim: int, result_count: int) -> list[Value]:
    return [_select(x, dim=dim, index=index) for index in range(result_count)]


@admit("cat", ALL, Operands.AS_RESULT)
def _cat(pieces: Sequence[Value], *, dim: int) -> Value:
    """PyTorch skips a piece of shape [0], whatever the rank of the others."""
    kept = [piece for piece in pieces if piece.shape != (0,)]
    return op("Concat", *kept, axis=dim) if kept else pieces[0]


@admit("stack", ALL, Operands.AS_RESULT)
def _stack(pieces: Sequence[Value], *, dim: int) -> Value:
    return op("Concat", *(unsqueeze(piece, dim) for piece in pieces), axis=dim)


@admit("repeat", ALL)
def _repeat(x: Value, *, repeats: Sequence[Size]) -> Value:
    return op("Tile", unsqueeze(x, *range(len(repeats) - x.rank)), ints(repeats)) if repeats else x


@admit("flip", ALL)
def _flip(x: Value, *, dims: Sequence[int]) -> Value:
    if not dims or not x.rank:
        return x
    count = len(dims)
    return op("Slice", x, ints([-1] * count), ints([-_END] * count), ints(dims), ints([-1] * count))


@admit("roll", ALL)
def _roll(x: Value, *, shifts: Sequence[Size], dims: Sequence[int]) -> Value:
    if not dims or not x.rank:
        count = math.prod(sizes(x))
        flat = replace(reshape(x, [count]), dims=(count if isinstance(count, int) else "all",))
        return reshape(_roll(flat, shifts=shifts, dims=[0]), sizes(x))
    result = x
    for shift, axis in zip(shifts, dims, strict=True):
        length = values.size(x, axis)
        cut = op("Mod", cast(-shift, torch.int64), op("Max", cast(length, torch.int64), 1))
        tail = _slice(result, dim=axis, start=cut, end=None)
        result = op("Concat", tail, _slice(result, dim=axis, start=0, end=cut), axis=axis)
    return reshape(result, sizes(x))


def _pads(x: Value, pad: Sequence[Size]) -> Value:
    """PyTorch lists pairs from the last axis on, and ONNX all the starts and then all the ends."""
    untouched = [0] * (x.rank - len(pad) // 2)
    return ints([*untouched, *pad[::2][::-1], *untouched, *pad[1::2][::-1]])


@admit("constant_pad_nd", ALL)
def _constant_pad(x: Value, *, pad: Sequence[Size], value: Any) -> Value:
    return op("Pad", x, _pads(x, pad), cast(value, x.dtype)) if pad else x


def _pad_from_edge(mode: str) -> Callable[..., Value]:
    def pad(x: Value, *, padding: Sequence[Size]) -> Value:
        crops = any(isinstance(width, int) and width < 0 for width in padding)
        require(not crops, "is not admitted with negative padding")
        return op("Pad", x, _pads(x, padding), mode=mode)

    return pad


for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    admit(f"{_name}_pad1d {_name}_pad2d {_name}_pad3d", FLOATS)(_pad_from_edge(_mode))


def _along(flags: Value, x: Value, dim: int) -> Value:
    """Makes a tensor of rank 1 broadcast along an axis of `x`."""
    return unsqueeze(flags, *range(1, x.rank - dim % x.rank))


@admit("select_scatter", ALL, Operands.AS_RESULT)
def _select_scatter(x: Value, source: Value, *, dim: int, index: Size) -> Value:
    places = arange(0, values.size(x, dim))
    is_chosen = equal(places, _select(places, dim=0, index=index))
    return where(_along(is_chosen, x, dim), unsqueeze(source, dim), x)


@admit("slice_scatter", ALL, Operands.AS_RESULT)
def _slice_scatter(
    x: Value, source: Value, *, dim: int, start: Size | None, end: Size | None, step: Size
) -> Value:
    if step == 1:
        first = 0 if start is None else start
        head = _slice(x, dim=dim, start=0, end=first)
        rest = _slice(x, dim=dim, start=first, end=None)
        tail = _slice(rest, dim=dim, start=values.size(source, dim), end=None)
        return reshape(op("Concat", head, source, tail, axis=dim), sizes(x))
    places = _slice(arange(0, values.size(x, dim)), dim=0, start=start, end=end, step=step)
    return op("ScatterElements", x, expand(_along(places, x, dim), sizes(source)), source, axis=dim)


@admit("unfold", ALL)
def _unfold(x: Value, *, dimension: int, size: Size, step: Size) -> Value:
    require(x.rank > 0, "is not admitted for a tensor of rank 0")
    axis = dimension % x.rank
    starts = arange(0, values.size(x, axis) - size + 1, step)
    windows = op("Gather", x, unsqueeze(starts, 1) + arange(0, size), axis=axis)
    return transpose(windows, [*range(axis + 1), *range(axis + 2, x.rank + 1), axis + 1])


@admit("im2col", FLOATS)
def _im2col(x: Value, *, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Value:
    *batch, channels, height, width = sizes(x)
    result = op("Pad", x, _pads(x, [padding[1]] * 2 + [padding[0]] * 2))
    counts = []
    for axis, length in enumerate((height, width)):
        reach = dilation[axis] * (kernel_size[axis] - 1) + 1
        counts.append(cast(length + 2 * padding[axis] - reach, torch.int64) / stride[axis] + 1)
        taps = unsqueeze(arange(0, reach, dilation[axis]), 1) + arange(0, counts[-1]) * stride[axis]
        result = op("Gather", result, taps, axis=len(batch) + 1 + 2 * axis)
    first = len(batch) + 1
    result = transpose(result, [*range(first), *(first + axis for axis in (0, 2, 1, 3))])
    rows = channels * kernel_size[0] * kernel_size[1]
    return reshape(result, [*batch, rows, counts[0] * counts[1]])


@admit("pixel_shuffle", FLOATS)
def _pixel_shuffle(x: Value, *, upscale_factor: int) -> Value:
    require(isinstance(x.shape[-3], int), "is admitted only for a constant number of channels")
    *batch, channels, height, width = sizes(x)
    side, first = upscale_factor, len(batch)
    fewer = channels // side**2  # type: ignore[operator]
    blocks = reshape(x, [*batch, fewer, side, side, height, width])
    blocks = transpose(blocks, [*range(first), *(first + axis for axis in (0, 3, 1, 4, 2))])
    return reshape(blocks, [*batch, fewer, height * side, width * side])


@admit("pixel_unshuffle", FLOATS)
def _pixel_unshuffle(x: Value, *, downscale_factor: int) -> Value:
    *batch, channels, height, width = sizes(x)
    side, first = downscale_factor, len(batch)
    rows, columns = (cast(length, torch.int64) / side for length in (height, width))
    blocks = reshape(x, [*batch, channels, rows, side, columns, side])
    blocks = transpose(blocks, [*range(first), *(first + axis for axis in (0, 2, 4, 1, 3))])
    return reshape(blocks, [*batch, channels * side**2, rows, columns])
