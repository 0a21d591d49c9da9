"""The operations that rearrange or combine the lanes of a block, and those that touch memory."""

from collections.abc import Callable, Iterator

from pliant._kernels import dtypes, ssa
from pliant._kernels.arithmetic import (
    as_operand,
    as_value,
    broadcast,
    cast,
    combine,
    common_shape,
    described,
    reshape,
    select,
)
from pliant._kernels.dtypes import BOOL, F32, F64, I32
from pliant._kernels.source import MistakeError, require
from pliant._kernels.ssa import Array, Pointer, Shape, Value


def constant_integer(what: str, thing: object) -> int:
    if type(thing) is not int:
        hint = "; make it a tl.constexpr parameter" * isinstance(thing, Value)
        raise MistakeError(f"{what} must be a constant integer, not {described(thing)}{hint}")
    return thing


def as_shape(given: object) -> Shape:
    sizes = given if isinstance(given, tuple) else (given,)
    shape = tuple(constant_integer("a dim of a block", size) for size in sizes)
    for size in shape:
        require(size > 0 and size.bit_count() == 1, f"a block's dims are powers of two, not {size}")
    return shape


def rearranged(thing: object, view: Callable[[Value], Value]) -> Value | Pointer:
    if isinstance(thing, Pointer):
        return Pointer(thing.arrays, view(thing.offsets), thing.choice and view(thing.choice))
    return view(as_value(thing))


def with_new_axes(x: Value, index: tuple[object, ...]) -> Value:
    """`x[:, None]` and the like."""
    kept = sum(item is not None for item in index)
    require(
        all(item is None or item == slice(None) for item in index),
        "a block can be indexed only by `:` and `None`",
    )
    require(kept <= len(x.shape), f"this has {kept} `:`, but {described(x)} has fewer dims")
    sizes = iter(x.shape)
    return reshape(x, (*(1 if item is None else next(sizes) for item in index), *sizes))


def transposed(x: Value) -> Value:
    require(len(x.shape) == 2, f"only a block of two dims is transposed, not {described(x)}")
    return ssa.op("pl.transpose [1, 0]", [x], x.dtype, x.shape[::-1])


def reduced(kind: str, x: Value, axis: object, keep_dims: object) -> Value:
    """In 32 bits at least."""
    rank = len(x.shape)
    axes = range(rank) if axis is None else [constant_integer("the axis", axis)]
    require(all(-rank <= i < rank for i in axes), f"{described(x)} has no axis {axis}")
    require(isinstance(keep_dims, bool), "keep_dims must be True or False")
    axes = [i % rank for i in axes]
    if x.dtype.bits < 32:
        x = cast(x, F32 if x.dtype.is_floating() else I32)
    for i in reversed(axes):
        if x.shape[i] > 1:
            shape = (*x.shape[:i], 1, *x.shape[i + 1 :])
            x = ssa.op(f"pl.reduce {kind} [{i}]", [x], x.dtype, shape)
    others = tuple(size for i, size in enumerate(x.shape) if i not in axes)
    return x if keep_dims else reshape(x, others)


def product(a: Value, b: Value, sums: object) -> Value:
    require(
        len(a.shape) == len(b.shape) == 2 and a.shape[1] == b.shape[0],
        f"tl.dot multiplies [M, K] by [K, N], not {list(a.shape)} by {list(b.shape)}",
    )
    require(a.dtype is b.dtype, f"tl.dot needs one type, not {a.dtype} and {b.dtype}")
    dtype = dtypes.common(a.dtype, F32) if a.dtype.is_floating() else I32
    fits = a.dtype is F64 or (a.dtype is not BOOL and a.dtype.bits <= 32)
    require(fits, f"tl.dot is for floats, and integers of up to 32 bits, not {a.dtype}")
    shape = (a.shape[0], b.shape[1])
    if sums is None:
        return ssa.op("pk.dot", [a, b], dtype, shape)
    start = as_value(sums)
    require(start.shape == shape, f"the sums must be {list(shape)}, not {list(start.shape)}")
    return ssa.op("pk.dot", [a, b, cast(start, dtype)], dtype, shape)


def choice_of(pointer: Pointer) -> Value:
    return pointer.choice or broadcast(cast(pointer.arrays[0].number, I32), pointer.shape)


def all_arrays(*groups: tuple[Array, ...]) -> tuple[Array, ...]:
    arrays = sorted({array for group in groups for array in group}, key=lambda a: a.number)
    found = dict.fromkeys(str(array.dtype) for array in arrays)
    require(len(found) == 1, f"one pointer cannot point to {' and to '.join(found)}")
    return tuple(arrays)


def where(condition: Value, a: object, b: object) -> Value | Pointer:
    if not (isinstance(a, Pointer) and isinstance(b, Pointer)):
        return select(condition, as_operand(a), as_operand(b))
    arrays = all_arrays(a.arrays, b.arrays)
    choice = select(condition, choice_of(a), choice_of(b)) if len(arrays) > 1 else None
    return Pointer(arrays, select(condition, a.offsets, b.offsets), choice)


def _as_pointer(thing: object) -> Pointer:
    if not isinstance(thing, Pointer):
        raise MistakeError(f"a pointer is needed, not {described(thing)}")
    return thing


def _accesses(pointer: Pointer, mask: object, shape: Shape) -> Iterator[tuple[Array, Value, Value]]:
    """For each array that it may point into: that, the offsets, and the lanes that go there."""
    lanes = as_value(True if mask is None else mask)
    require(lanes.dtype is BOOL, f"a mask is made of bools, not of {lanes.dtype}")
    lanes, offsets = broadcast(lanes, shape), broadcast(pointer.offsets, shape)
    ssa.writer().count_accesses(len(pointer.arrays))
    for array in pointer.arrays:
        is_chosen = pointer.choice and combine("eq", pointer.choice, array.number)
        yield array, offsets, combine("and", lanes, is_chosen) if is_chosen else lanes


def load(address: object, mask: object, other: object) -> Value:
    pointer = _as_pointer(address)
    require(other is None or mask is not None, "`other` is for the lanes that a mask turns off")
    shape, dtype = common_shape(pointer, mask), pointer.arrays[0].dtype
    result = broadcast(cast(as_operand(0 if other is None else other), dtype), shape)
    for access in _accesses(pointer, mask, shape):
        result = ssa.op("pk.load", [*access, result], dtype, shape)
    return result


def store(address: object, value: object, mask: object) -> None:
    pointer, writer = _as_pointer(address), ssa.writer()
    elements = broadcast(cast(as_operand(value), pointer.arrays[0].dtype), pointer.shape)
    for access in _accesses(pointer, mask, pointer.shape):
        operands = (*access, elements)
        writer.add(f"pk.store {ssa.names(operands)} : {ssa.types(operands)}")
        writer.region.stores.append((access[0], ":".join(map(str, writer.place))))
