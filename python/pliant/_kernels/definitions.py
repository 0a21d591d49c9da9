"""Runs a custom operator's function on symbolic tensors, and writes down what it does as a model.

compiler/onnx/graph/custom_operators.h says what becomes of that.
"""

import contextvars
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pliant import _arguments
from pliant._errors import InvalidArgumentError
from pliant._kernels import arguments, dtypes, ssa
from pliant._kernels.dims import Condition, Dim, Shape, formula, text_of
from pliant._kernels.dtypes import DType
from pliant._kernels.source import Source
from pliant._kernels.translation import ArrayOf, Parameter, ScalarOf, Translation

Size = int | Dim
Translate = Callable[[Sequence[Parameter]], Translation]


def _exprs(sizes: Sequence[object]) -> list[str]:
    return [f'"{text_of(size)}"' for size in sizes]


@dataclass(eq=False)
class _Storage:
    """The elements that a tensor and its reshapes share."""

    dtype: DType
    shape: tuple[Size, ...]
    name: str | None = None  # Of its latest value in the IR. None while it is all zeros.
    is_input: bool = False

    @property
    def type(self) -> str:
        return ssa.tensor_type(self.dtype, _exprs(self.shape))


class SymbolicTensor:
    """An input or an output of a custom operator. It is row-major, and has no elements yet.

    Its methods mean what those of a torch.Tensor do.
    """

    def __init__(self, definition: "Definition", storage: _Storage, shape: Sequence[Size]) -> None:
        self._definition, self._storage = definition, storage
        self.dtype, self.shape, self.ndim = storage.dtype, Shape(shape), len(shape)

    def __repr__(self) -> str:
        return f"<pliant.SymbolicTensor {self.dtype}{list(self.shape)}>"

    def size(self, dim: int | None = None) -> Any:  # noqa: ANN401
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> Size:
        return math.prod(self.shape)

    def stride(self, dim: int | None = None) -> Any:  # noqa: ANN401
        strides = Shape(math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))
        return strides if dim is None else strides[dim]

    def contiguous(self) -> Self:
        return self

    def new_zeros(self, *shape: Any, dtype: object = None) -> "SymbolicTensor":  # noqa: ANN401
        """A tensor for kernels to store to. Its type is this one's, unless `dtype` is given."""
        element = self.dtype if dtype is None else dtypes.as_dtype(dtype)
        sizes = tuple(self._definition.size("a dim", size) for size in _unpacked(shape))
        return SymbolicTensor(self._definition, _Storage(element, sizes), sizes)

    new_empty = new_zeros

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any],
        keywords: dict[str, Any] | None = None,
    ) -> Any:  # noqa: ANN401
        """Serves torch.empty_like and torch.zeros_like."""
        if function.__name__ not in ("empty_like", "zeros_like"):
            return NotImplemented
        return args[0].new_zeros(args[0].shape, **(keywords or {}))

    def reshape(self, *shape: Any) -> "SymbolicTensor":  # noqa: ANN401
        """The same elements. One dim may be -1."""
        given = _unpacked(shape)
        is_open = [isinstance(size, int) and size == -1 for size in given]
        others = math.prod(size for size, skip in zip(given, is_open, strict=True) if not skip)
        # With no elements any size will do for the rest, so a dim that is 0 is not refused.
        total = self.numel()
        is_symbolic = isinstance(others, Dim)
        rest = formula("({0} // {1})", total, others) if is_symbolic else total // max(others, 1)
        sizes = [
            self._definition.size("a dim", rest if is_rest else size)
            for size, is_rest in zip(given, is_open, strict=True)
        ]
        count = math.prod(sizes)
        self._definition.require(count == total, "reshapes to another number of elements")
        return SymbolicTensor(self._definition, self._storage, sizes)

    view = reshape


def _unpacked(shape: tuple[Any, ...]) -> Sequence[Any]:
    return shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape


def _bits(value: Any, letter: str) -> object:  # noqa: ANN401
    """The i64 that stands for a scalar, as python/bindings/launcher.cc makes it."""
    if isinstance(value, Dim):
        return value
    with np.errstate(over="ignore"):
        encoded = np.array(value, letter).tobytes()
    return struct.unpack("<q", encoded.ljust(8, b"\0"))[0]


class Definition:
    def __init__(self) -> None:
        self._inputs: list[str] = []
        self._kernels: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def add_input(self, dtype: DType, dims: Sequence[int | str]) -> SymbolicTensor:
        shape = tuple(Dim(dim, self.require) if isinstance(dim, str) else dim for dim in dims)
        storage = _Storage(dtype, shape, self._new_name(), is_input=True)
        self._inputs.append(f'{storage.name} "{storage.name}": {storage.type}')
        return SymbolicTensor(self, storage, shape)

    def require(self, condition: object, message: str) -> None:
        """`message` continues a sentence that begins with the node's name."""
        if isinstance(condition, Dim):
            self._lines.append(f'pl.check <"{condition}"> else {ssa.quoted(message)} <>')
        elif not condition:
            raise InvalidArgumentError(message)

    def size(self, what: str, size: object) -> Size:
        if not isinstance(size, Dim):
            return _arguments.count(what, size)
        self.require(size >= 0, f"would make {what} negative")
        return size

    def launch(
        self, source: Source, translate: Translate, grid: object, values: Sequence[Any]
    ) -> None:
        sizes = (*arguments.as_grid(source, grid, self.size), 1, 1)[:3]
        storages: dict[int, _Storage] = {}
        parameters = [self._parameter(source, i, x, storages) for i, x in enumerate(values)]
        kernel = translate(parameters)
        for position in kernel.written:
            if storages[position].is_input:
                why = "which is read-only; an operator stores to what new_zeros gives it"
                raise arguments.refuse_store(kernel, position, why)
        if not kernel.written:
            return
        # Those that were written before come first.
        results = sorted(kernel.written, key=lambda position: storages[position].name is None)
        updated = [storages[i] for i in results if storages[i].name]
        operands = [*(storages[position] for position in kernel.read), *updated]
        names = ", ".join(map(self._value, operands))
        symbol = f"kernel{len(self._kernels)}"
        self._kernels.append(kernel.text(symbol, [kernel.written[i] for i in results]))
        scalars = [_bits(values[position], letter) for position, letter in kernel.scalars]
        for position in results:
            storages[position].name = self._new_name()
        self._lines.append(
            f"{', '.join(str(storages[i].name) for i in results)} = pk.launch @{symbol} "
            f"grid <{', '.join(_exprs(sizes))}> scalars <{', '.join(_exprs(scalars))}> "
            f"updates {len(updated)} ({names}) : ({', '.join(x.type for x in operands)}) -> "
            f"({', '.join(storages[i].type for i in results)})"
        )

    def text(self, outputs: Sequence[SymbolicTensor]) -> str:
        shaped = [_Storage(tensor.dtype, tensor.shape) for tensor in outputs]
        for output, tensor in zip(shaped, outputs, strict=True):
            operand = f"{self._value(tensor._storage)} : ({tensor._storage.type})"
            output.name = self._add(f"pl.reshape {operand} -> {output.type}")
        names = [str(output.name) for output in shaped]
        self._lines.append(f"pl.yield {', '.join(names)} : {', '.join(x.type for x in shaped)}")
        header = f"pl.model({', '.join(self._inputs)}) -> [{', '.join(map(ssa.quoted, names))}]"
        return "".join(self._kernels) + "\n  ".join([header + " {", *self._lines]) + "\n}\n"

    def _parameter(
        self, source: Source, position: int, value: object, storages: dict[int, _Storage]
    ) -> Parameter:
        what = arguments.subject(source, position)
        if source.is_constexpr[position]:
            if isinstance(value, Dim):
                raise InvalidArgumentError(
                    f"{what} is a tl.constexpr, but {value} is known only when the model runs"
                )
        elif isinstance(value, Dim):
            return ScalarOf(dtypes.BOOL if isinstance(value, Condition) else dtypes.I64)
        elif isinstance(value, SymbolicTensor | np.ndarray):
            own = value._storage if isinstance(value, SymbolicTensor) else self._table(what, value)
            storages[position] = own
            return ArrayOf(own.dtype, next(i for i, other in storages.items() if other is own))
        return arguments.plain_parameter(source, position, value)

    def _table(self, what: str, array: Any) -> _Storage:  # noqa: ANN401
        """A real array becomes a constant of the model."""
        memory: Any
        memory, dtype = arguments.as_memory(what, array)
        table = _Storage(dtype, (array.size,), is_input=True)
        table.name = self._add(f"pl.constant {ssa.data(memory, dtype)} : {table.type}")
        return table

    def _value(self, storage: _Storage) -> str:
        if storage.name:
            return storage.name
        single = ssa.tensor_type(storage.dtype, [1] * len(storage.shape))
        element = ssa.data(np.zeros((), storage.dtype.numpy), storage.dtype)
        zero = self._add(f"pl.constant {element} : {single}")
        return self._add(f"pl.broadcast {zero} : ({single}) -> {storage.type}")

    def _add(self, op: str) -> str:
        name = self._new_name()
        self._lines.append(f"{name} = {op}")
        return name

    def _new_name(self) -> str:
        return f"%tensor{next(self._numbers)}"


def is_symbolic(grid: object, values: Sequence[object]) -> bool:
    """Whether a launch has anything that only a call of the model knows."""
    sizes = grid if isinstance(grid, tuple | list) else ()
    return any(isinstance(x, SymbolicTensor | Dim) for x in (*sizes, *values))


# The definition that such a launch joins, while an operator's function runs
CURRENT: contextvars.ContextVar[Definition | None] = contextvars.ContextVar("model", default=None)
