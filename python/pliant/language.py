"""The language of kernels, with Triton's names. docs/guide/write-a-kernel.md teaches it.

These functions are for the inside of a function that pliant.kernel has made a kernel. Only cdiv,
next_power_of_2, minimum and maximum also work outside one, on sizes.
"""

import builtins
import operator as _operator
from collections.abc import Callable
from numbers import Integral
from types import SimpleNamespace
from typing import Any

from pliant._kernels import arithmetic, blocks, control_flow, dims, dtypes, ssa
from pliant._kernels.source import require

int1 = dtypes.BOOL
int8, int16, int32, int64 = dtypes.SIGNED.values()
uint8, uint16, uint32, uint64 = dtypes.UNSIGNED.values()
float16, bfloat16, float32, float64 = dtypes.F16, dtypes.BF16, dtypes.F32, dtypes.F64

_COMPUTED = (ssa.Value, ssa.Pointer)


class constexpr:  # noqa: N801
    """Marks a parameter for each of whose values the kernel is compiled anew."""

    def __new__(cls, value: Any) -> Any:
        return value


def _axis_of_grid(op: str, axis: int) -> Any:
    require(blocks.constant_integer("the axis", axis) in (0, 1, 2), "a grid has the axes 0 to 2")
    return ssa.source_op(f"{op} {axis}", int64)


def program_id(axis: int) -> Any:
    """This program's position on an axis of the grid."""
    return _axis_of_grid("pk.program_id", axis)


def num_programs(axis: int) -> Any:
    return _axis_of_grid("pk.programs", axis)


def range(
    *bounds: Any,
    num_stages: int | None = None,
    loop_unroll_factor: int | None = None,
    flatten: bool = False,
    warp_specialize: bool = False,
) -> Any:
    """Python's range, whose bounds may be data. Hints are ignored."""
    return control_flow.Range(*bounds)


def static_range(*bounds: int) -> Any:
    """A range of constants. Its loop is unrolled, and its variable is a constant."""
    return control_flow.Range(*bounds, is_unrolled=True)


def static_assert(condition: bool, message: str = "") -> None:
    require(not isinstance(condition, ssa.Value), "tl.static_assert takes only what is constant")
    require(condition, message or "this does not hold")


def multiple_of(input: Any, values: Any) -> Any:
    """A hint, which is ignored."""
    return input


max_contiguous = max_constancy = multiple_of


def assume(cond: Any) -> None:
    """A hint, which is ignored."""


def debug_barrier() -> None:
    """Does nothing, since a program's loads and stores always keep their order."""


def arange(start: int, end: int) -> Any:
    """The int32 from `start` up to `end`, whose number is a power of two."""
    first = blocks.constant_integer("the start", start)
    shape = blocks.as_shape(blocks.constant_integer("the end", end) - first)
    require(int32.holds(end - 1), f"{end - 1} is outside the range of int32")
    return arithmetic.combine("add", ssa.source_op("pl.iota 0", int64, shape), first, int32)


def full(shape: Any, value: Any, dtype: Any) -> Any:
    require(not arithmetic.shape_of(value), "tl.full takes a scalar")
    return arithmetic.broadcast(cast(value, dtype), blocks.as_shape(shape))


def zeros(shape: Any, dtype: Any) -> Any:
    return full(shape, 0, dtype)


def zeros_like(input: Any) -> Any:
    x = arithmetic.as_value(input)
    return zeros(x.shape, x.dtype)


def cast(input: Any, dtype: Any, *, bitcast: bool = False) -> Any:
    """Also written `input.to(dtype)`."""
    if bitcast:
        return arithmetic.bitcast(arithmetic.as_value(input), dtypes.as_dtype(dtype))
    return arithmetic.cast(arithmetic.as_operand(input), dtypes.as_dtype(dtype))


def broadcast_to(input: Any, shape: Any, *more: int) -> Any:
    sizes = blocks.as_shape((shape, *more) if more else shape)
    return blocks.rearranged(input, lambda x: arithmetic.broadcast(x, sizes))


def expand_dims(input: Any, axis: int) -> Any:
    rank = len(arithmetic.shape_of(input)) + 1
    require(-rank <= blocks.constant_integer("the axis", axis) < rank, f"there is no axis {axis}")
    index = (slice(None),) * (axis % rank) + (None,)
    return blocks.rearranged(input, lambda x: blocks.with_new_axes(x, index))


def trans(input: Any) -> Any:
    """Also written `input.T`."""
    return blocks.rearranged(input, blocks.transposed)


def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    *,
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> Any:
    """Where `mask` is false nothing is read, and the result is `other`, or 0. Hints are ignored."""
    return blocks.load(pointer, mask, other)


def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    *,
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Casts `value` to the array's type, and writes it where `mask` is true."""
    blocks.store(pointer, value, mask)


def where(condition: Any, x: Any, y: Any) -> Any:
    return blocks.where(arithmetic.as_value(condition), x, y)


def _extreme(kind: str, x: Any, y: Any) -> Any:
    if isinstance(x, dims.Dim) or isinstance(y, dims.Dim):
        return dims.formula(kind + "({0}, {1})", x, y)
    if isinstance(x, Integral) and isinstance(y, Integral):
        return getattr(builtins, kind)(x, y)
    return arithmetic.combine(kind, arithmetic.as_operand(x), arithmetic.as_operand(y))


def minimum(x: Any, y: Any) -> Any:
    """NaN if either is."""
    return _extreme("min", x, y)


def maximum(x: Any, y: Any) -> Any:
    """NaN if either is."""
    return _extreme("max", x, y)


def clamp(x: Any, min: Any, max: Any) -> Any:
    return minimum(maximum(x, min), max)


def cdiv(x: Any, div: Any) -> Any:
    """The quotient of two positive integers, rounded up."""
    if not isinstance(x, _COMPUTED) and not isinstance(div, _COMPUTED):
        return (x + div - 1) // div
    return arithmetic.binary("//", arithmetic.binary("-", arithmetic.binary("+", x, div), 1), div)


def next_power_of_2(n: int) -> int:
    """The least one that is at least `n`, which must be a constant."""
    require(not isinstance(n, ssa.Value), "tl.next_power_of_2 takes a constant")
    return 1 << builtins.max(_operator.index(n) - 1, 0).bit_length()


def abs(x: Any) -> Any:
    value = arithmetic.as_value(x)
    return value if value.dtype.kind in "bu" else arithmetic.apply("abs", value)


def _of_floats(kind: str) -> Callable[[Any], Any]:
    return lambda x: arithmetic.apply(kind, arithmetic.as_float(x))


exp, log, sqrt, erf, tanh = map(_of_floats, ["exp", "log", "sqrt", "erf", "tanh"])
sin, cos, floor, ceil = map(_of_floats, ["sin", "cos", "floor", "ceil"])


def exp2(x: Any) -> Any:
    return arithmetic.exp2(arithmetic.as_float(x))


def log2(x: Any) -> Any:
    return arithmetic.log2(arithmetic.as_float(x))


def rsqrt(x: Any) -> Any:
    return arithmetic.combine("div", 1, sqrt(x))


def sigmoid(x: Any) -> Any:
    falling = exp(arithmetic.unary("-", arithmetic.as_float(x)))
    return arithmetic.combine("div", 1, arithmetic.combine("add", 1, falling))


def sum(input: Any, axis: int | None = None, keep_dims: bool = False, dtype: Any = None) -> Any:
    """Along an axis, or of all the elements. It adds in 32 bits at least."""
    x = arithmetic.as_value(input if dtype is None else cast(input, dtype))
    total = blocks.reduced("sum", x, axis, keep_dims)
    return total if dtype is None and not x.dtype.is_floating() else cast(total, x.dtype)


def max(input: Any, axis: int | None = None, *, keep_dims: bool = False) -> Any:
    return blocks.reduced("max", arithmetic.as_value(input), axis, keep_dims)


def min(input: Any, axis: int | None = None, *, keep_dims: bool = False) -> Any:
    return blocks.reduced("min", arithmetic.as_value(input), axis, keep_dims)


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    out_dtype: Any = None,
) -> Any:
    """The matrix product, plus `acc`. It never rounds its factors, whatever it is allowed."""
    product = blocks.product(arithmetic.as_value(input), arithmetic.as_value(other), acc)
    return product if out_dtype is None else cast(product, out_dtype)


_FUNCTIONS = (
    *("abs", "ceil", "cos", "erf", "exp", "exp2", "floor", "log", "log2", "rsqrt", "sigmoid"),
    *("sin", "sqrt", "tanh"),
)
math = SimpleNamespace(**{name: globals()[name] for name in _FUNCTIONS})
# The functions that a block also has as methods
METHODS = (*_FUNCTIONS, "broadcast_to", "cast", "expand_dims", "max", "min", "sum", "trans")

__all__ = [
    *("int1", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "constexpr", "math"),
    *("program_id", "num_programs", "range", "static_range", "static_assert"),
    *("arange", "full", "zeros", "zeros_like", "load", "store", "where", "dot"),
    *("minimum", "maximum", "clamp", "cdiv", "next_power_of_2"),
    *("multiple_of", "max_contiguous", "max_constancy", "assume", "debug_barrier"),
    *METHODS,
]
