"""Translates a kernel once for the types of its arguments and the values of its constants."""

from collections.abc import Sequence
from dataclasses import dataclass

from pliant._errors import KernelError
from pliant._kernels import arithmetic, dtypes, ssa
from pliant._kernels.dtypes import F32, F64, I64, DType
from pliant._kernels.expressions import Watch
from pliant._kernels.source import Source
from pliant._kernels.ssa import Array, Pointer, Value
from pliant._kernels.statements import translate_call


@dataclass(frozen=True)
class ArrayOf:
    dtype: DType
    first: int  # The position of the first argument that is this very array


@dataclass(frozen=True)
class ScalarOf:
    dtype: DType | None  # None for a Python float


@dataclass(frozen=True)
class Constant:
    value: object
    text: str  # It tells apart values that Python takes as equal, such as 1 and True.


Parameter = ArrayOf | ScalarOf | Constant


@dataclass(frozen=True)
class Translation:
    """Positions are those among the kernel's arguments."""

    name: str
    read: dict[int, Array]  # The arrays that it does not store to
    written: dict[int, Array]
    first_stores: dict[int, str]  # The file, line and column for each of the latter
    # For each i64 that it takes, the argument whose bits that is, and a letter of `struct`
    scalars: list[tuple[int, str]]
    scalar_values: list[Value]
    body: str
    watches: list[Watch]

    def is_current(self) -> bool:
        """Whether the names that it read outside the kernel still have the same values."""
        for read, thing in self.watches:  # noqa: SIM110 (A launch has no time for a generator.)
            if read() is not thing:
                return False
        return True

    def text(self, symbol: str, results: Sequence[Array]) -> str:
        """A pk.kernel, whose last arrays are `results`."""
        arrays = [*self.read.values(), *results]
        labels = ", ".join(ssa.quoted(array.label) for array in arrays)
        header = ssa.header([*arrays, *self.scalar_values])
        return f"pk.kernel @{symbol} [{labels}] {{\n{header}{self.body}}}\n"


def _scalar(bits: Value, dtype: DType) -> tuple[str, Value]:
    """How a launch encodes a scalar of that type, and the scalar that `bits` stand for."""
    if not dtype.is_floating():
        return {"b": "?", "i": "q", "u": "Q"}[dtype.kind], arithmetic.cast(bits, dtype)
    if dtype is F64:
        return "d", arithmetic.bitcast(bits, F64)
    single = arithmetic.bitcast(arithmetic.cast(bits, dtypes.I32), F32)
    return "f", arithmetic.cast(single, dtype)


def _float_type(parameters: Sequence[Parameter]) -> DType:
    """That of a Python float: f32 as in Triton, unless all the arrays of floats are f64."""
    floats = {x.dtype for x in parameters if isinstance(x, ArrayOf) and x.dtype.is_floating()}
    return F64 if floats == {F64} else F32


def translate(source: Source, parameters: Sequence[Parameter]) -> Translation:
    writer = ssa.Writer()
    writer.place = (source.file, *source.place(source.definition))
    arrays: dict[int, Array] = {}
    scalars: list[tuple[int, str]] = []
    scalar_values: list[Value] = []
    watches: dict[object, Watch] = {}

    def argument(position: int, parameter: Parameter) -> object:
        if isinstance(parameter, Constant):
            return parameter.value
        if isinstance(parameter, ArrayOf):
            own = Array(position, source.names[position], parameter.dtype)
            return Pointer((arrays.setdefault(parameter.first, own),), ssa.as_index(0))
        scalar_values.append(writer.new_value(I64))
        letter, value = _scalar(scalar_values[-1], parameter.dtype or _float_type(parameters))
        scalars.append((position, letter))
        return value

    token = ssa.CURRENT.set(writer)
    try:
        arguments = [argument(*pair) for pair in enumerate(parameters)]
        if translate_call(source, arguments, watches) is not None:
            raise source.error(source.definition, "a kernel that is launched cannot return a value")
        ssa.add_yield([])
    except RecursionError:
        raise KernelError(f"kernel '{source.name}' is nested too deeply") from None
    finally:
        ssa.CURRENT.reset(token)
    stores = {array.number: place for array, place in reversed(writer.region.stores)}
    return Translation(
        name=source.name,
        read={position: array for position, array in arrays.items() if position not in stores},
        written={position: array for position, array in arrays.items() if position in stores},
        first_stores=stores,
        scalars=scalars,
        scalar_values=scalar_values,
        body=writer.region.text(),
        watches=list(watches.values()),
    )
