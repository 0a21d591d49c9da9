"""Groups the calls of an operator into cases, each of which needs one compilation."""

import dataclasses
import math

import torch
from opinfo_calls import map_tensors
from torch.utils._pytree import tree_leaves

INDEX_ARGUMENTS = ("index", "indices")


@dataclasses.dataclass
class Case:
    """Calls that differ only in their tensors' elements and, if `is_dynamic`, their sizes."""

    calls: list
    is_dynamic: bool = False


def is_pointwise(target):
    return torch.Tag.pointwise in target.tags


def _grouped(calls, describe):
    groups = {}
    for call in calls:
        key = repr(call.mapped(describe))
        groups.setdefault(key, []).append(call)
    return list(groups.values())


def _extremes(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        most = torch.iinfo(dtype).max
        numbers = [1, 2, 3, 7, 41, 64, most // 2 + 2, most - 1, most]
        return torch.tensor([0, *numbers, *(-number for number in numbers)]).to(dtype)
    limits = torch.finfo(dtype)
    numbers = [0, limits.tiny / 4, limits.tiny, 1e-9, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 8, 41, 82, 100]
    numbers += [300, 1000, 1 / limits.eps + 1, 3e9, 1e19, limits.max, math.inf]
    signed = [math.nan, *numbers, *(-float(number) for number in numbers)]
    return torch.tensor(signed, dtype=torch.float64).to(dtype)


def _combinations(columns):
    places = torch.meshgrid(*(torch.arange(len(column)) for column in columns), indexing="ij")
    return [column[place] for column, place in zip(columns, places, strict=True)]


def _joined(calls):
    """One element-wise call with the elements of all, and each combination of extreme values."""
    rows = [torch.broadcast_tensors(*call.tensors()) for call in calls]
    extremes = [_extremes(tensor.dtype) for tensor in rows[0]]
    for choice in (extremes, [numbers[numbers != 0] for numbers in extremes], None):
        grid = [_combinations(choice)] if choice else []
        columns = iter(zip(*rows, *grid, strict=True))
        joined = calls[0].with_tensors(
            lambda _, columns=columns: torch.cat([part.flatten() for part in next(columns)])
        )
        if joined.run() is not None:  # PyTorch refuses to divide an integer by 0.
            break
    return joined


def _spiked(number):
    def change(tensor):
        if not tensor.is_floating_point():
            return tensor
        return tensor.masked_fill(torch.rand(tensor.shape) < 0.15, number)

    return change


def _scaled(power):
    """To where squares are near the end of the dtype's range, or for integers, past it."""

    def change(tensor):
        if tensor.is_floating_point():
            return tensor * (torch.finfo(tensor.dtype).max ** 0.4 / 16) ** power
        if tensor.dtype == torch.bool or power < 0:
            return tensor
        return tensor + (torch.iinfo(tensor.dtype).max // 2 - 16)

    return change


def _tied(tensor):
    return (tensor / 4).round() if tensor.is_floating_point() else tensor


def _harder(call):
    """The call with infinities, NaNs, ties, and huge and tiny values in its first operand."""
    data = (name for name in call.arguments if name not in INDEX_ARGUMENTS)
    holding = (
        name for name in data if any(map(torch.is_tensor, tree_leaves(call.arguments[name])))
    )
    if (first := next(holding, None)) is None:
        return []
    changes = [*map(_spiked, (math.nan, math.inf, -math.inf)), _scaled(-1), _tied]
    if call.target.overloadpacket is not torch.ops.aten.prod:  # Its order decides inf * 0.
        changes.append(_scaled(1))
    return [
        call.with_arguments({first: map_tensors(change, call.arguments[first])})
        for change in changes
    ]


def with_bad_indices(call):
    """The call with negative indices, and with ones that are out of range."""
    for name in INDEX_ARGUMENTS:
        for offset in (-1, 1000) if name in call.arguments else ():

            def change(index, offset=offset):
                return index * 0 + offset if index.dtype in (torch.int32, torch.int64) else index

            yield call.with_arguments({name: map_tensors(change, call.arguments[name])})


def joined_cases(calls):
    """For an element-wise operator, all the values of the calls in few cases."""
    whole = [call for call in calls if call.tensors() and all(x.dim() for x in call.tensors())]
    joined = map(_joined, _grouped(whole, lambda x: x.dtype))
    return [Case([call]) for call in joined if call.run() is not None]


def spread(items, count):
    """At most `count` of them, or with None, all."""
    return items[:: -(-len(items) // count)] if items and count else items


def static_cases(calls, count=None):
    groups = _grouped(calls, lambda x: (x.dtype, x.shape))
    return [Case([*group, *_harder(group[0])]) for group in spread(groups, count)]


def dynamic_cases(calls):
    """Tracing makes a constant of a size of 0 or 1."""
    groups = _grouped(calls, lambda x: (x.dtype, [min(size, 2) for size in x.shape]))
    return [
        Case([same[0] for same in _grouped(group, lambda x: x.shape)], is_dynamic=True)
        for group in groups
    ]
