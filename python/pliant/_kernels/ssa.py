"""Writes a kernel's ops as the text of ir/kernels/ops.td, and holds the values that they give."""

import contextlib
import contextvars
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pliant._errors import KernelError
from pliant._kernels import dtypes
from pliant._kernels.dtypes import DType
from pliant._kernels.source import MistakeError, require

Shape = tuple[int, ...]

MOST_ELEMENTS = 2**20
MOST_OPS = 50_000
MOST_ACCESSES = 512  # LLVM's time grows faster than their number.


def quoted(text: str) -> str:
    """As a string of MLIR's."""
    encoded = text.encode(errors="backslashreplace")
    plain = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in encoded)
    return '"' + "".join(plain) + '"'


def tensor_type(dtype: DType, dims: Sequence[object]) -> str:
    return f"!pl.tensor<{dtype.ir}[{', '.join(map(str, dims))}]>"


def data(array: np.ndarray[Shape, np.dtype[np.generic]], dtype: DType) -> str:
    """Its elements as an attribute."""
    return f'<{dtype.ir} "{array.tobytes().hex()}">'


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar, whose shape is (), or a block."""

    name: str
    dtype: DType
    shape: Shape = ()

    @property
    def type(self) -> str:
        return tensor_type(self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}" if self.shape else f"{self.dtype}"


@dataclass(frozen=True, eq=False)
class Array:
    """What a kernel's pointers point into."""

    number: int
    label: str  # The name of the parameter
    dtype: DType

    @property
    def name(self) -> str:
        return f"%array{self.number}"

    @property
    def type(self) -> str:
        return f"!pk.array<{self.dtype.ir}>"


@dataclass(frozen=True, eq=False)
class Pointer:
    """A scalar or a block of them. Each lane points into the array whose number `choice` has."""

    arrays: tuple[Array, ...]  # Of one dtype
    offsets: Value
    choice: Value | None = None  # Of the same shape. None if there is only one array.

    @property
    def shape(self) -> Shape:
        return self.offsets.shape

    def __repr__(self) -> str:
        return f"pointer to {self.arrays[0].dtype}" + (str(list(self.shape)) if self.shape else "")


@dataclass
class Region:
    """Ops in order, with the stores among them."""

    lines: list[str] = field(default_factory=list)
    stores: list[tuple[Array, str]] = field(default_factory=list)  # Each with its file and line
    accesses: int = 0  # Loads and stores

    def text(self) -> str:
        return "".join(f"  {line}\n" for op in self.lines for line in op.split("\n"))


class Writer:
    def __init__(self) -> None:
        self.region = Region()
        self.place = ("", 0, 0)  # The file, line and column that the next ops come from
        self._numbers = itertools.count()

    def new_value(self, dtype: DType, shape: Shape = ()) -> Value:
        number = next(self._numbers)
        require(number < MOST_OPS, f"the kernel has over {MOST_OPS:,} operations; unroll less")
        require(len(shape) <= 2, f"a block has at most two dims, but this would have {len(shape)}")
        require(
            math.prod(shape) <= MOST_ELEMENTS,
            f"a block has at most {MOST_ELEMENTS:,} elements, but this would be {list(shape)}",
        )
        return Value(f"%{number}", dtype, shape)

    def add(self, text: str, results: Sequence[Value] = ()) -> None:
        file, line, column = self.place
        names = ", ".join(result.name for result in results) + " = " * bool(results)
        self.region.lines.append(f"{names}{text} loc({quoted(file)}:{line}:{column})")

    def add_regions(self, text: str, results: Sequence[Value], regions: Sequence[Region]) -> None:
        self.add(text, results)
        for region in regions:
            self.region.stores += region.stores
            self.count_accesses(region.accesses)

    def count_accesses(self, more: int) -> None:
        self.region.accesses += more
        too_many = f"the kernel has over {MOST_ACCESSES} loads and stores; unroll less"
        require(self.region.accesses <= MOST_ACCESSES, too_many)

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer


CURRENT: contextvars.ContextVar[Writer] = contextvars.ContextVar("writer")


def writer() -> Writer:
    if (current := CURRENT.get(None)) is None:
        raise KernelError("pliant.language computes only inside a kernel, which must be launched")
    return current


def names(values: Sequence[Value | Array]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value | Array]) -> str:
    return ", ".join(value.type for value in values)


def header(arguments: Sequence[Value | Array]) -> str:
    """The first line of a region."""
    return f"^bb0({', '.join(f'{x.name}: {x.type}' for x in arguments)}):\n"


def signature(operands: Sequence[Value | Array], results: Sequence[Value]) -> str:
    return f"{names(operands)} : ({types(operands)}) -> ({types(results)})"


def op(name: str, operands: Sequence[Value | Array], dtype: DType, shape: Shape) -> Value:
    result = writer().new_value(dtype, shape)
    writer().add(f"{name} {signature(operands, [result])}", [result])
    return result


def source_op(name: str, dtype: DType, shape: Shape = ()) -> Value:
    """An op without operands."""
    result = writer().new_value(dtype, shape)
    writer().add(f"{name} : {result.type}", [result])
    return result


def add_yield(values: Sequence[Value]) -> None:
    writer().add(f"pk.yield {names(values)} : {types(values)}" if values else "pk.yield")


def constant(number: float, dtype: DType) -> Value:
    if dtype.is_int() and not (math.isfinite(number) and dtype.holds(int(number))):
        raise MistakeError(f"{number} is outside the range of {dtype}")
    with np.errstate(over="ignore"):
        element = np.array(int(number) if dtype.is_int() else float(number), dtype.numpy)
    return source_op(f"pl.constant {data(element, dtype)}", dtype)


def as_index(number: int) -> Value:
    return constant(number, dtypes.I64)
