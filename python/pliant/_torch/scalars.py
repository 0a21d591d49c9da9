"""Translates what a graph computes on Python numbers, which are mostly sizes."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from pliant._torch import nodes
from pliant._torch.operators import arithmetic
from pliant._torch.values import Value, cast, equal, op, require, reshape, size, sizes

aten = torch.ops.aten

_OF_TENSORS: dict[Any, Callable[..., Any]] = {
    aten.sym_size.int: size,
    aten.sym_numel.default: lambda x: math.prod(sizes(x)),
    aten._local_scalar_dense.default: lambda x: reshape(x, []),
}
_OF_NUMBERS: dict[Any, Callable[..., Value]] = {
    **{
        getattr(operator, name): getattr(operator, name)
        for name in ("add", "sub", "mul", "truediv", "neg", "lt", "le", "gt", "ge", "and_", "or_")
    },
    operator.eq: equal,
    operator.ne: lambda a, b: ~equal(a, b),
    operator.floordiv: arithmetic.floor_divide,
    operator.mod: arithmetic.remainder,
    operator.pow: lambda a, b: op("Pow", a, b),
    math.ceil: lambda x: op("Ceil", cast(x, torch.float64)),
    math.floor: lambda x: op("Floor", cast(x, torch.float64)),
    math.trunc: lambda x: x,
    torch.sym_int: lambda x: x,
    torch.sym_float: lambda x: x,
    torch.sym_not: operator.invert,
    torch.sym_max: lambda a, b: op("Max", a, b),
    torch.sym_min: lambda a, b: op("Min", a, b),
    torch._sym_sqrt: lambda x: op("Sqrt", x),
}
# Pliant knows more about dims that are computed in these ways.
_OF_NATURALS: dict[Any, Callable[..., Value]] = {
    operator.floordiv: operator.truediv,
    operator.mod: lambda a, b: op("Mod", a, b),
}


def dtype_of(number: Any) -> torch.dtype:
    """`number` is a Python number, what tracing knew of one, or its Value."""
    if isinstance(number, Value):
        return number.dtype
    if isinstance(number, bool | torch.SymBool):
        return torch.bool
    return torch.int64 if isinstance(number, int | torch.SymInt) else torch.float64


def as_number(value: Any, traced: Any) -> Value:
    return replace(cast(value, dtype_of(traced)), dims=(), is_number=True)


def translate(node: Node, operand: Callable[[Node], Value]) -> Value:
    """Raises NotAdmittedError."""
    require(node.target in (*_OF_TENSORS, *_OF_NUMBERS, torch.sym_sum), "is not on the allow-list")
    traced, args = nodes.value(node), map_arg(node.args, operand)
    if node.target in _OF_TENSORS:
        return as_number(_OF_TENSORS[node.target](*args), traced)
    if node.target is torch.sym_sum:
        return as_number(sum(args[0]), traced)
    function = _OF_NUMBERS[node.target]
    if nodes.is_size_arithmetic(node):
        function = _OF_NATURALS.get(node.target, function)
    dtypes = {dtype_of(number) for number in (*args, traced)}
    dtype = next(item for item in (torch.float64, torch.int64, torch.bool) if item in dtypes)
    return as_number(function(*(cast(number, dtype) for number in args)), traced)
