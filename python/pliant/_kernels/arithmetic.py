"""What Python's operators, casts and broadcasting mean for a kernel's values.

An operand is a Value, or a Python number, which takes its type from the other side.
"""

import math
from dataclasses import replace

from pliant._kernels import dtypes, ssa
from pliant._kernels.dtypes import BOOL, F32, F64, I32, I64, DType
from pliant._kernels.source import MistakeError, require
from pliant._kernels.ssa import Pointer, Shape, Value

Operand = Value | float

_COMPARISONS = ("eq", "lt", "le")


def described(thing: object) -> str:
    if isinstance(thing, Value | Pointer):
        return f"{'a block of' if thing.shape else 'a scalar'} {thing!r}"
    return (
        repr(thing) if isinstance(thing, int | float | str | None) else f"a {type(thing).__name__}"
    )


def as_operand(thing: object) -> Operand:
    if not isinstance(thing, Value | int | float):
        raise MistakeError(f"a number or a block of numbers is needed, not {described(thing)}")
    return thing


def as_value(thing: object) -> Value:
    operand = as_operand(thing)
    return operand if isinstance(operand, Value) else cast(operand, dtypes.of_number(operand))


def shape_of(thing: object) -> Shape:
    return thing.shape if isinstance(thing, Value | Pointer) else ()


def apply(kind: str, *operands: Value) -> Value:
    """A pl.map of operands that have one shape."""
    dtype = BOOL if kind in _COMPARISONS else operands[-1].dtype
    return ssa.op(f"pl.map {kind}", operands, dtype, operands[0].shape)


def cast(x: Operand, dtype: DType) -> Value:
    if not isinstance(x, Value):
        return ssa.constant(x, dtype)
    return x if x.dtype is dtype else ssa.op("pl.map cast", [x], dtype, x.shape)


def bitcast(x: Value, dtype: DType) -> Value:
    require(x.dtype.bits == dtype.bits, f"{x.dtype} and {dtype} do not have the same bits")
    if x.dtype is dtype or (x.dtype.is_int() and dtype.is_int()):
        return cast(x, dtype)
    require(dtype.bits >= 32, "only floats of 32 or 64 bits can be read as integers, or be made so")
    return ssa.op("pl.map bitcast", [x], dtype, x.shape)


def reshape(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else ssa.op("pl.reshape", [x], x.dtype, shape)


def common_shape(*things: object) -> Shape:
    shapes = [shape_of(thing) for thing in things]
    rank = max(map(len, shapes))
    axes = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True))
    if any(len({*sizes, 1}) > 2 for sizes in axes):
        shown = " and ".join(str(list(shape)) for shape in shapes if shape)
        raise MistakeError(f"the shapes {shown} do not broadcast")
    return tuple(map(max, axes))


def broadcast(x: Value, shape: Shape) -> Value:
    padded = (1,) * (len(shape) - len(x.shape)) + x.shape
    fits = len(padded) == len(shape) and all(
        size in (1, wanted) for size, wanted in zip(padded, shape, strict=True)
    )
    require(fits, f"the shape {list(x.shape)} does not broadcast to {list(shape)}")
    x = reshape(x, padded)
    return x if padded == shape else ssa.op("pl.broadcast", [x], x.dtype, shape)


def common_type(a: Operand, b: Operand) -> DType:
    if isinstance(a, Value):
        return (
            dtypes.common(a.dtype, b.dtype) if isinstance(b, Value) else dtypes.beside(a.dtype, b)
        )
    if isinstance(b, Value):
        return dtypes.beside(b.dtype, a)
    return dtypes.common(dtypes.of_number(a), dtypes.of_number(b))


def combine(kind: str, a: Operand, b: Operand, dtype: DType | None = None) -> Value:
    """A pl.map of both sides in `dtype`, or else in their common type."""
    dtype, shape = dtype or common_type(a, b), common_shape(a, b)
    if dtype is BOOL and kind not in ("eq", "and", "or", "xor"):
        dtype = I32
    return apply(kind, *(broadcast(cast(x, dtype), shape) for x in (a, b)))


def select(condition: Value, a: Operand, b: Operand) -> Value:
    dtype, shape = common_type(a, b), common_shape(condition, a, b)
    sides = (broadcast(cast(x, dtype), shape) for x in (a, b))
    return apply("select", broadcast(cast(condition, BOOL), shape), *sides)


def _integer_type(symbol: str, a: Operand, b: Operand) -> DType:
    dtype = common_type(a, b)
    require(not dtype.is_floating(), f"`{symbol}` is for integers and bools, not {dtype}")
    return dtype


def _divide(a: Operand, b: Operand) -> Value:
    return combine("div", a, b, F64 if common_type(a, b) is F64 else F32)


def _divide_integers(kind: str, a: Operand, b: Operand) -> Value:
    """A divisor of 0 gives 0, since masked lanes often hold one."""
    dtype = dtypes.common(_integer_type("//", a, b), dtypes.SIGNED[8])
    if not isinstance(b, Value):
        require(b != 0, "this divides by zero")
        return combine(kind, a, b, dtype)
    is_zero = combine("eq", b, 0)
    result = combine(kind, a, select(is_zero, 1, b), dtype)
    return select(is_zero, 0, result) if kind == "div" else result


def _remainder(a: Operand, b: Operand) -> Value:
    dtype = common_type(a, b)
    if not dtype.is_floating():
        return _divide_integers("rem", a, b)
    return combine("rem", a, b, dtypes.common(dtype, F32))


def _power(a: Operand, b: Operand) -> Value:
    if isinstance(b, int) and b == 2:
        return combine("mul", a, a)
    require(common_type(a, b).is_floating(), "`**` is for floats, and for squares")
    return combine("pow", a, b)


def _shift(kind: str, a: Operand, b: Operand) -> Value:
    dtype = _integer_type("<<" if kind == "shl" else ">>", a, b)
    require(dtype is not BOOL, "bools cannot be shifted")
    require(isinstance(b, Value) or b >= 0, "this shifts by a negative number")
    unsigned, x = dtypes.UNSIGNED[dtype.bits], cast(a, dtype)
    if kind == "shl" or dtype is unsigned:
        return cast(combine(kind, x, b, unsigned), dtype)
    # The complement of a negative number is positive, and so takes in zeros.
    sign = apply("neg", cast(combine("lt", x, 0), dtype))
    return combine("xor", cast(combine(kind, combine("xor", x, sign), b, unsigned), dtype), sign)


def _move(pointer: Pointer, kind: str, distance: object) -> Pointer:
    step = as_operand(distance)
    is_whole = step.dtype.is_int() if isinstance(step, Value) else type(step) is int
    require(is_whole, f"a pointer moves by an integer, not by {described(step)}")
    offsets = combine(kind, pointer.offsets, step, I64)
    choice = pointer.choice and broadcast(pointer.choice, offsets.shape)
    return replace(pointer, offsets=offsets, choice=choice)


def binary(symbol: str, left: object, right: object) -> Value | Pointer:
    """`left symbol right`, of which at least one is computed by the kernel."""
    if symbol == "+" and isinstance(right, Pointer):
        left, right = right, left
    if isinstance(left, Pointer):
        require(symbol in "+-", f"`{symbol}` is not for pointers")
        return _move(left, "add" if symbol == "+" else "sub", right)
    a, b = as_operand(left), as_operand(right)
    match symbol:
        case "+" | "-" | "*":
            return combine({"+": "add", "-": "sub", "*": "mul"}[symbol], a, b)
        case "/":
            return _divide(a, b)
        case "//":
            return _divide_integers("div", a, b)
        case "%":
            return _remainder(a, b)
        case "**":
            return _power(a, b)
        case "&" | "|" | "^":
            kind = {"&": "and", "|": "or", "^": "xor"}[symbol]
            return combine(kind, a, b, _integer_type(symbol, a, b))
        case "<<" | ">>":
            return _shift("shl" if symbol == "<<" else "shr", a, b)
        case "==":
            return combine("eq", a, b)
        case "!=":
            return apply("not", combine("eq", a, b))
        case "<" | "<=":
            return combine("lt" if symbol == "<" else "le", a, b)
        case ">" | ">=":
            return combine("lt" if symbol == ">" else "le", b, a)
    raise MistakeError(
        f"`{symbol}` is not for scalars and blocks" + "; use tl.dot" * (symbol == "@")
    )


def unary(symbol: str, operand: object) -> Value:
    x = as_value(operand)
    if symbol == "not":
        return apply("not", cast(x, BOOL))
    if symbol == "~":
        require(not x.dtype.is_floating(), f"`~` is for integers and bools, not {x.dtype}")
        return apply("not", x)
    x = cast(x, I32) if x.dtype is BOOL else x
    return apply("neg", x) if symbol == "-" else x


def as_float(thing: object) -> Value:
    """A function of floats takes integers as f32."""
    x = as_value(thing)
    return x if x.dtype.is_floating() else cast(x, F32)


def _times_power_of_two(x: Operand, exponent: Value) -> Value:
    """The exponent is whole. It goes in two halves, since the power itself may not be a float."""
    dtype = exponent.dtype
    bias, fraction = (1023, 52) if dtype is F64 else (127, 23)
    whole = cast(exponent, dtypes.SIGNED[dtype.bits])
    half = combine("div", whole, 2)
    for part in (half, combine("sub", whole, half)):
        bits = combine("mul", combine("add", part, bias), 2**fraction)
        x = combine("mul", x, bitcast(bits, dtype))
    return as_value(x)


def _nearest_exponent(x: Value) -> Value:
    most = 2040 if x.dtype is F64 else 250
    return combine("min", combine("max", apply("round", x), -most), most)


def exp2(x: Value) -> Value:
    """Exact for whole numbers."""
    wide = cast(x, dtypes.common(x.dtype, F32))
    whole = _nearest_exponent(wide)
    rest = apply("exp", combine("mul", combine("sub", wide, whole), math.log(2)))
    return cast(_times_power_of_two(rest, whole), x.dtype)


def log2(x: Value) -> Value:
    """Exact for powers of two."""
    wide = cast(x, dtypes.common(x.dtype, F32))
    rough = combine("mul", apply("log", wide), 1 / math.log(2))
    whole = _nearest_exponent(rough)
    is_power = combine("eq", _times_power_of_two(1.0, whole), wide)
    is_exact = combine(
        "and", is_power, combine("lt", apply("abs", combine("sub", whole, rough)), 1)
    )
    return cast(select(is_exact, whole, rough), x.dtype)
