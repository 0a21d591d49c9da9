"""What a variable is where control flow meets: after an `if`, and at the top of a loop.

A Form describes all that it may hold there. The scalars and blocks that make it up are its parts,
which pass through the IR's `pk.if` and `pk.while`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pliant._kernels import arithmetic, blocks, dtypes
from pliant._kernels.dtypes import I32, I64, DType
from pliant._kernels.source import MistakeError
from pliant._kernels.ssa import Array, Pointer, Shape, Value


@dataclass(frozen=True)
class Unset:
    """A name that has no usable value. Reading it is an error with this reason."""

    reason: str


@dataclass(frozen=True, eq=False)
class _Fixed:
    thing: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and is_same(self.thing, other.thing)

    def __repr__(self) -> str:
        return arithmetic.described(self.thing)


@dataclass(frozen=True)
class _Numbers:
    dtype: DType
    shape: Shape
    # If it only ever holds Python numbers, whose type is not settled, these are they.
    literals: tuple[float, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return repr(Value("", self.dtype, self.shape))


@dataclass(frozen=True)
class _Pointers:
    arrays: tuple[Array, ...]
    shape: Shape

    def __repr__(self) -> str:
        return repr(Pointer(self.arrays, Value("", I64, self.shape)))


Form = _Fixed | _Numbers | _Pointers | tuple["Form", ...]


def is_same(a: object, b: object) -> bool:
    # The text tells 0.0 from -0.0, and 1 from True.
    return a is b or (isinstance(a, int | float | str) and repr(a) == repr(b))


def form_of(thing: object) -> Form:
    if isinstance(thing, Value):
        return _Numbers(thing.dtype, thing.shape)
    if isinstance(thing, Pointer):
        return _Pointers(thing.arrays, thing.shape)
    if isinstance(thing, int | float):
        dtype = dtypes.of_number(thing)
        return _Numbers(I64 if dtype is I32 else dtype, (), (thing,))
    return tuple(map(form_of, thing)) if isinstance(thing, tuple) else _Fixed(thing)


def _joined_numbers(a: _Numbers, b: _Numbers) -> _Numbers | None:
    if a.shape != b.shape:
        return None
    if a.dtype is b.dtype:
        return _Numbers(a.dtype, a.shape, a.literals and b.literals and a.literals + b.literals)
    for loose, typed in (a, b), (b, a):
        if loose.literals and all(_takes(typed.dtype, number) for number in loose.literals):
            return _Numbers(typed.dtype, a.shape)
    # Offsets start as int32, and then meet the sizes and program ids, which in Triton are too.
    return _Numbers(I64, a.shape) if {a.dtype, b.dtype} == {I32, I64} else None


def _takes(dtype: DType, number: float) -> bool:
    if type(number) is int:
        return dtype.is_int() and dtype.holds(number)
    return dtype.is_floating() and isinstance(number, float)


def joined(a: Form, b: Form) -> Form:
    """An int32 may become an int64, and a pointer gain arrays. Other differences are mistakes."""
    both: Form | None = a if a == b else None
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        both = tuple(map(joined, a, b))
    elif isinstance(a, _Numbers) and isinstance(b, _Numbers):
        both = _joined_numbers(a, b)
    elif isinstance(a, _Pointers) and isinstance(b, _Pointers) and a.shape == b.shape:
        both = _Pointers(blocks.all_arrays(a.arrays, b.arrays), a.shape)
    if both is None:
        raise MistakeError(f"is {a!r} on one path and {b!r} on another")
    return both


def part_types(form: Form) -> Iterator[tuple[DType, Shape]]:
    if isinstance(form, tuple):
        for item in form:
            yield from part_types(item)
    elif isinstance(form, _Numbers):
        yield form.dtype, form.shape
    elif isinstance(form, _Pointers):
        yield from [(I64, form.shape), (I32, form.shape)][: len(form.arrays)]


def parts(form: Form, thing: object) -> Iterator[Value]:
    """Brings `thing` into the form."""
    if isinstance(form, tuple) and isinstance(thing, tuple):
        for item, element in zip(form, thing, strict=True):
            yield from parts(item, element)
    elif isinstance(form, _Numbers):
        yield arithmetic.cast(arithmetic.as_operand(thing), form.dtype)
    elif isinstance(form, _Pointers) and isinstance(thing, Pointer):
        yield thing.offsets
        if len(form.arrays) > 1:
            yield blocks.choice_of(thing)


def assembled(form: Form, values: Iterator[Value]) -> object:
    """The opposite, from the next of `values`."""
    if isinstance(form, tuple):
        return tuple([assembled(item, values) for item in form])
    if isinstance(form, _Pointers):
        return Pointer(form.arrays, next(values), next(values) if len(form.arrays) > 1 else None)
    return form.thing if isinstance(form, _Fixed) else next(values)
