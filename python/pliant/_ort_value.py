"""pliant.OrtValue, in place of ONNX Runtime's: a tensor in the host's memory."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from pliant import _arguments, _arrays, _core
from pliant._arrays import Array
from pliant._errors import InvalidArgumentError, InvalidTypeError, UnimplementedError

ElementType = DTypeLike | int  # A NumPy type, or its number in ONNX's TensorProto.DataType

ONNX_NUMBERS = _core.dtype_numbers()  # By the name of each dtype that a model can have
NIBBLES = ("int4", "uint4")
_NAMES = {number: name for name, number in ONNX_NUMBERS.items()}
_ONNX_NAMES = {"float32": "float", "float64": "double"}


class OrtValue:
    """Made by its class methods, or by a session. It shares the memory that it was made from."""

    def __init__(self, array: Array | None) -> None:
        """`array` is dense. Without one, this is an output that no call has written yet."""
        if array is not None and not isinstance(array, np.ndarray):
            raise InvalidTypeError(
                "an OrtValue comes from OrtValue.ortvalue_from_numpy or its like"
            )
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """Copies the array only if it is strided or byte-swapped."""
        require_host(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise _arguments.wrong_type("the tensor", "a NumPy array", numpy_obj)
        return cls(np.asarray(numpy_obj, dtype_of(numpy_obj.dtype), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Reads the bits of each element as another type of the same width."""
        array, dtype = cls.ortvalue_from_numpy(data).numpy(), dtype_of(onnx_element_type)
        _require_whole_bytes(dtype)
        if array.itemsize != dtype.itemsize:
            raise InvalidTypeError(f"{array.dtype} and {dtype} differ in width")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A new tensor of zeros."""
        require_host(device_type)
        return cls(np.zeros(_sizes(shape), dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:  # noqa: ANN401
        """Takes a tensor or a capsule."""
        if isinstance(data, np.ndarray):
            return cls.ortvalue_from_numpy(data)
        if hasattr(data, "__dlpack__"):
            data = _arrays.exportable(data).__dlpack__()
        elif type(data).__name__ != "PyCapsule":
            raise _arguments.wrong_type("the tensor", "a DLPack tensor or capsule", data)
        dtype = dtype_of(_core.dlpack_dtype_name(data, False))
        return cls.ortvalue_from_numpy(_core.array_from_dlpack(data, np.ndarray, dtype))

    def numpy(self) -> Array:
        """An array over the same memory."""
        if self._array is None:
            raise InvalidArgumentError(
                "this output has no value until run_with_iobinding is called"
            )
        return self._array.view(_arrays.array_type(self._array.dtype))

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrites the elements with as many others of the same dtype."""
        new = (data if isinstance(data, OrtValue) else self.ortvalue_from_numpy(data)).numpy()
        array = self.numpy()
        if new.dtype != array.dtype or new.size != array.size:
            raise InvalidArgumentError(
                f"an OrtValue of {array.dtype}{list(array.shape)} cannot be updated with "
                f"{new.dtype}{list(new.shape)}"
            )
        if not array.flags.writeable:
            raise InvalidArgumentError("this OrtValue was made from an array that is not writeable")
        array[...] = new.reshape(array.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Such as 'tensor(float)'."""
        return type_name(self.numpy().dtype.name)

    def element_type(self) -> int:
        return ONNX_NUMBERS[self.numpy().dtype.name]

    def data_ptr(self) -> int:
        _require_whole_bytes(self.numpy().dtype)
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        array = self.numpy()
        return (array.size + 1) // 2 if array.dtype.name in NIBBLES else array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._array is not None

    def is_tensor(self) -> bool:
        return self._array is not None

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:  # noqa: ANN401
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def array_of(what: str, value: object) -> Array:
    if not isinstance(value, OrtValue):
        raise _arguments.wrong_type(what, "a pliant.OrtValue", value)
    return value.numpy()


def array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> Array:
    """An array over the caller's memory, which the caller keeps alive."""
    dtype, sizes = dtype_of(element_type), _sizes(shape)
    _require_whole_bytes(dtype)
    address = _arguments.count("buffer_ptr", address, 2**64 - 1)
    length = math.prod(sizes) * dtype.itemsize
    if length == 0:
        return np.empty(sizes, dtype)
    if address == 0:
        raise InvalidArgumentError(f"buffer_ptr is null, but the shape {sizes} has elements")
    memory = {"version": 3, "typestr": "|u1", "shape": (length,), "data": (address, False)}
    return np.asarray(SimpleNamespace(__array_interface__=memory)).view(dtype).reshape(sizes)


def type_name(dtype_name: str) -> str:
    return f"tensor({_ONNX_NAMES.get(dtype_name, dtype_name)})"


def dtype_of(element_type: ElementType) -> np.dtype[Any]:
    """In native byte order. Refuses a type that no model can have."""
    if isinstance(element_type, int):
        name = _NAMES.get(element_type)
    elif isinstance(element_type, str) and element_type in ONNX_NUMBERS:
        name = element_type
    else:
        try:
            name = None if element_type is None else np.dtype(element_type).name
        except TypeError:
            name = None
    if name is None or name not in ONNX_NUMBERS:
        raise InvalidTypeError(f"Pliant has no tensors of the element type {element_type!r}")
    return _arrays.dtype_named(name)


def require_host(device_type: object) -> None:
    if device_type != "cpu":
        raise UnimplementedError(
            f"an OrtValue or a binding must be on 'cpu', not {device_type!r}; "
            "session.model.run takes DLPack tensors on CUDA, as inputs and in out="
        )


def _require_whole_bytes(dtype: np.dtype[Any]) -> None:
    if dtype.type.__name__ in NIBBLES:
        raise UnimplementedError(
            f"Pliant does not share memory that holds two {dtype} in a byte; "
            f"use a NumPy array of ml_dtypes.{dtype}"
        )


def _sizes(shape: Sequence[int]) -> list[int]:
    if not isinstance(shape, Sequence | np.ndarray):
        raise _arguments.wrong_type("the shape", "a list of sizes", shape)
    return [_arguments.count("a size in the shape", size) for size in shape]
