"""Turns what a caller passes into the dense NumPy arrays that the extension takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pliant import _arguments, _core
from pliant._errors import InvalidArgumentError, InvalidTypeError

Array = NDArray[Any]

_LAZINESS = ("is_neg", "is_conj", "_is_zerotensor")
# NumPy does not know these of ml_dtypes to be integers.
_NIBBLE_RANGES = {"int4": (-8, 7), "uint4": (0, 15)}


class BFloat16Array(np.ndarray[Any, np.dtype[Any]]):
    """An array of ml_dtypes.bfloat16 that, unlike NumPy's own, can be exported by DLPack."""

    def __dlpack__(self, /, **options: Any) -> Any:  # noqa: ANN401
        if self.dtype.name != "bfloat16":
            return super().__dlpack__(**options)
        capsule = np.asarray(self).view(np.uint16).__dlpack__(**options)
        _core.mark_dlpack_as_bfloat16(capsule)
        return capsule


def dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16" and name not in _NIBBLE_RANGES:
        return np.dtype(name)
    import ml_dtypes  # Few models need it.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def array_type(dtype: np.dtype[Any]) -> type:
    return BFloat16Array if dtype.type.__name__ == "bfloat16" else np.ndarray


def as_input(what: str, value: object, dtype: np.dtype[Any]) -> Array:
    """Copies only if the elements are not dense, row-major, aligned and in native byte order."""
    if isinstance(value, list | tuple | range | int | float) and not isinstance(value, np.generic):
        return _from_numbers(what, value, dtype)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        array = _from_dlpack(what, exportable(value), dtype)
    else:
        array = np.asarray(value)
        if array.dtype.kind in "OSU" and not isinstance(value, np.ndarray):
            raise _arguments.wrong_type(what, "an array, a DLPack tensor or a list", value)
    if array.dtype != dtype and (array.dtype.isnative or array.dtype.newbyteorder() != dtype):
        raise _wrong_dtype(what, array.dtype.name, dtype)
    if array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype, order="C")


def as_buffer(what: str, value: object, dtype: np.dtype[Any]) -> Array:
    """Never copies."""
    if isinstance(value, np.ndarray):
        array = value
    elif hasattr(value, "__dlpack__"):
        array = _from_dlpack(what, writable(what, value), dtype)
    else:
        raise _arguments.wrong_type(what, "a NumPy array or a DLPack tensor", value)
    if array.dtype != dtype:
        raise _wrong_dtype(what, str(array.dtype), dtype)
    for flag in ("writeable", "c_contiguous", "aligned"):
        if not getattr(array.flags, flag):
            raise InvalidArgumentError(f"{what} is not {flag}")
    return array


def _is_lazy(tensor: Any) -> bool:  # noqa: ANN401
    """Whether PyTorch has put off a step, so that the memory does not hold the tensor's elements.

    Its DLPack export does not tell. A tensor of lazy zeros has no memory at all.
    """
    return any(hasattr(tensor, test) and getattr(tensor, test)() for test in _LAZINESS)


def exportable(tensor: Any) -> Any:  # noqa: ANN401
    """An input as DLPack can describe it. PyTorch refuses to export one that has a gradient."""
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    return tensor.clone() if _is_lazy(tensor) else tensor


def writable(what: str, tensor: Any) -> Any:  # noqa: ANN401
    """A tensor whose elements will be what is written to its memory."""
    if _is_lazy(tensor):
        raise InvalidArgumentError(
            f"{what} is a lazy negation, conjugate or zero, so it would not read as it is written; "
            "give an ordinary tensor, such as its clone()"
        )
    return tensor


def export(what: str, tensor: Any, dtype: np.dtype[Any], stream: int | None) -> object:  # noqa: ANN401
    """A DLPack capsule of `dtype`: on CUDA and ready for `stream`, or with None, on the host."""
    capsule, given = export_any(what, tensor, stream)
    # The name of the scalar type is that of the dtype, and takes a hundredth of the time to get.
    if given != dtype.type.__name__ and given != dtype.name:
        raise _wrong_dtype(what, given, dtype)
    return capsule


def export_any(what: str, tensor: Any, stream: int | None) -> tuple[object, str]:  # noqa: ANN401
    """The same for any dtype, whose name it also gives."""
    try:
        try:
            if stream is None:
                capsule = tensor.__dlpack__(max_version=(1, 0))
            else:
                capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # From before DLPack had versions
            capsule = tensor.__dlpack__() if stream is None else tensor.__dlpack__(stream=stream)
        return capsule, _core.dlpack_dtype_name(capsule, stream is not None)
    except (BufferError, RuntimeError, ValueError) as error:
        raise InvalidArgumentError(f"{what} cannot be read by DLPack: {error}") from error


def _wrong_dtype(what: str, given: str, dtype: np.dtype[Any]) -> InvalidTypeError:
    return InvalidTypeError(f"{what} has dtype {given}, but this model needs {dtype.name}")


def _from_dlpack(what: str, tensor: Any, dtype: np.dtype[Any]) -> Array:  # noqa: ANN401
    return _core.array_from_dlpack(export(what, tensor, dtype, None), array_type(dtype), dtype)


def _range_of(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """The least and the greatest value, or None for a float."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (0, 1) if dtype.kind == "b" else _NIBBLE_RANGES.get(dtype.type.__name__)


def _from_numbers(what: str, value: object, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no dtype, so they take the model's, if it can hold them."""
    try:
        numbers = np.asarray(value, order="C")
    except ValueError as error:
        raise InvalidArgumentError(f"{what} is not a rectangular list: {error}") from None
    if numbers.dtype == dtype or numbers.size == 0:
        return numbers.astype(dtype, copy=False)
    whole = _range_of(dtype)
    if whole and numbers.dtype.kind in "fO":
        # NumPy makes floats or objects of integers that no one of its types holds.
        exact = np.asarray(value, dtype=object)
        if not all(isinstance(number, int | np.integer) for number in exact.flat):
            raise _wrong_dtype(what, numbers.dtype.name, dtype)
        numbers = exact
    elif numbers.dtype.kind not in "biuf":
        raise _wrong_dtype(what, numbers.dtype.name, dtype)

    if whole:
        least, most = whole
        if least <= int(numbers.min()) and int(numbers.max()) <= most:
            return numbers.astype(dtype, order="C")
    else:
        with np.errstate(over="ignore"):
            array = numbers.astype(dtype)
        if np.array_equal(np.isinf(array), np.isinf(numbers)):
            return array
    raise InvalidArgumentError(f"{what} has a number outside the range of {dtype.name}")
