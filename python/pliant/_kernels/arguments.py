"""What the arguments of a launch are to the kernel, and the memory of those that are arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pliant import _arguments, _arrays, _core, _cuda
from pliant._errors import InvalidArgumentError, InvalidTypeError
from pliant._kernels import dtypes
from pliant._kernels.dtypes import DType
from pliant._kernels.expressions import as_constant
from pliant._kernels.source import MistakeError, Source
from pliant._kernels.translation import ArrayOf, Constant, Parameter, ScalarOf, Translation

Memory = _arrays.Array | _core.DeviceArray


def subject(source: Source, position: int) -> str:
    return f"argument '{source.names[position]}' of kernel '{source.name}'"


def element_type(what: str, name: str) -> DType:
    if name not in dtypes.BY_NAME:
        raise InvalidTypeError(f"{what} has dtype {name}, which kernels do not have")
    return dtypes.BY_NAME[name]


def plain_parameter(source: Source, position: int, value: object) -> Constant | ScalarOf:
    """For an argument that is no array."""
    what = subject(source, position)
    if source.is_constexpr[position] or value is None:
        try:
            constant = as_constant(value)
        except MistakeError:
            wanted = "a number, a string, a type, a kernel or a tuple, since it is a tl.constexpr"
            raise _arguments.wrong_type(what, wanted, value) from None
        return Constant(constant, repr(constant))
    if isinstance(value, np.generic):
        return ScalarOf(element_type(what, value.dtype.name))
    if isinstance(value, float):
        return ScalarOf(None)
    if not isinstance(value, int):
        raise _arguments.wrong_type(what, "an array, a DLPack tensor or a number", value)
    if not dtypes.I64.holds(value):
        raise InvalidArgumentError(f"{what} is {value}, which does not fit an int64")
    return ScalarOf(dtypes.BOOL if isinstance(value, bool) else dtypes.I64)


def as_grid(source: Source, grid: object, size: Callable[[str, object], Any]) -> tuple[Any, ...]:
    what = f"the grid of kernel '{source.name}'"
    if not isinstance(grid, tuple | list):
        raise _arguments.wrong_type(what, "a tuple of sizes, such as (n,)", grid)
    if not 1 <= len(grid) <= 3:
        raise InvalidArgumentError(f"{what} must have one to three sizes, but has {len(grid)}")
    return tuple(size(f"a size in {what}", item) for item in grid)


def refuse_store(kernel: Translation, position: int, why: str) -> InvalidArgumentError:
    place, label = kernel.first_stores[position], kernel.written[position].label
    return InvalidArgumentError(f"kernel '{kernel.name}' at {place} stores to '{label}', {why}")


def _on_host(what: str, array: _arrays.Array) -> _arrays.Array:
    """The same elements, in the order of their memory."""
    in_order = array
    if not array.flags.c_contiguous:
        in_order = array.transpose(sorted(range(array.ndim), key=lambda i: -array.strides[i]))
    if not in_order.flags.c_contiguous:
        raise InvalidArgumentError(
            f"{what} has gaps between its elements, or runs backwards, so no pointer can stand for "
            "it; pass the array that it is a view of, or a contiguous copy"
        )
    if not array.flags.aligned or not array.dtype.isnative:
        raise InvalidArgumentError(f"{what} is misaligned, or in another byte order; pass a copy")
    return in_order


def as_memory(what: str, value: Any) -> tuple[Memory, DType]:  # noqa: ANN401
    """Never copies what a kernel may store to."""
    if isinstance(value, np.ndarray):
        return _on_host(what, value), element_type(what, value.dtype.name)
    tensor = _arrays.exportable(_arrays.writable(what, value))
    if _cuda.is_on_cuda(tensor):
        with _cuda.made_current(tensor):
            capsule, name = _arrays.export_any(what, tensor, _cuda.DEFAULT_STREAM)
        dtype = element_type(what, name)
        return _cuda.device_array(what, capsule, any_order=True), dtype
    capsule, name = _arrays.export_any(what, tensor, None)
    dtype = element_type(what, name)
    return _on_host(what, _core.array_from_dlpack(capsule, np.ndarray, dtype.numpy)), dtype


def as_numpy(source: Source, values: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments, with a row-major NumPy array for the memory of each tensor on the host."""
    converted = list(values)
    for position, value in enumerate(values):
        if isinstance(value, np.ndarray) and value.flags.c_contiguous:
            continue
        if _is_array(source, position, value) and not _cuda.is_on_cuda(value):
            converted[position], _ = as_memory(subject(source, position), value)
    return tuple(converted)


def _is_array(source: Source, position: int, value: object) -> bool:
    return hasattr(value, "__dlpack__") and not source.is_constexpr[position]


def _span(memory: Memory) -> range:
    is_host = isinstance(memory, np.ndarray)
    start = memory.ctypes.data if is_host else memory.address()  # type: ignore[union-attr]
    return range(start, start + memory.nbytes)


class Arguments:
    """Those of one launch on real arrays."""

    def __init__(self, source: Source, given: Sequence[Any]) -> None:
        self._source = source
        self.values = list(given)
        self.parameters: list[Parameter] = []
        self.memories: dict[int, Memory] = {}
        for position, value in enumerate(given):
            if _is_array(source, position, value):
                memory, dtype = as_memory(subject(source, position), value)
                self.values[position] = self.memories[position] = memory
                self.parameters.append(ArrayOf(dtype, position))
            else:
                self.parameters.append(plain_parameter(source, position, value))

    def gpu(self) -> int | None:
        """The CUDA device of its tensors, if any is on one."""
        on_device = (x for x in self.memories.values() if isinstance(x, _core.DeviceArray))
        return next((array.device()[1] for array in on_device), None)

    def signature(self) -> _core.Signature:
        source = self._source
        firsts = [x.first if isinstance(x, ArrayOf) else i for i, x in enumerate(self.parameters)]
        described = zip(source.names, source.is_constexpr, self.values, firsts, strict=True)
        return _core.Signature(
            [(name, fixed, x if fixed else type(x), first) for name, fixed, x, first in described]
        )

    def join_overlaps(self, kernel: Translation) -> None:
        """Makes one array of a written one and any that is the same.

        Generated code takes it that a store changes no other array.
        """
        before = list(self.parameters)
        for written in kernel.written:
            memory, own = self.memories[written], _span(self.memories[written])
            if not (memory.flags.writeable if isinstance(memory, np.ndarray) else memory.writable):
                raise refuse_store(kernel, written, "which is read-only")
            spans = {position: _span(other) for position, other in self.memories.items()}
            sharing = [
                i for i, x in spans.items() if max(x.start, own.start) < min(x.stop, own.stop)
            ]
            dtype = kernel.written[written].dtype
            for position in sharing:
                if spans[position] != own or before[position] != ArrayOf(dtype, position):
                    label = self._source.names[position]
                    why = f"which overlaps '{label}'; pass the very same array, or separate ones"
                    raise refuse_store(kernel, written, why)
                self.parameters[position] = ArrayOf(dtype, sharing[0])
                self.values[position] = memory
