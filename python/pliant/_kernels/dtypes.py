"""The types of a kernel's elements, and the type that two of them are brought to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pliant import _arrays
from pliant._kernels.source import MistakeError

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}


def _name_of(dtype: object) -> str | None:
    if isinstance(dtype, type):
        return np.dtype(dtype).name if issubclass(dtype, np.generic) else None
    is_dtype = isinstance(dtype, DType | np.dtype) or type(dtype).__name__ == "dtype"
    return str(dtype).removeprefix("torch.") if is_dtype else None


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    name: str  # NumPy's
    ir: str
    kind: str  # "b", "i", "u" or "f", as in NumPy
    bits: int

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        """NumPy's type of the same name is equal, and so is PyTorch's."""
        return self.name == (other if isinstance(other, str) else _name_of(other))

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def numpy(self) -> np.dtype[Any]:
        return _arrays.dtype_named(self.name)

    def is_floating(self) -> bool:
        return self.kind == "f"

    def is_int(self) -> bool:
        return self.kind in "iu"

    def holds(self, number: int) -> bool:
        least = -(2 ** (self.bits - 1)) if self.kind == "i" else 0
        return bool(least <= number < least + 2**self.bits)


@dataclass(frozen=True)
class PointerType:
    element_ty: DType


BOOL = DType("bool", "bool", "b", 1)
SIGNED = {bits: DType(f"int{bits}", f"i{bits}", "i", bits) for bits in (8, 16, 32, 64)}
UNSIGNED = {bits: DType(f"uint{bits}", f"u{bits}", "u", bits) for bits in SIGNED}
F16, F32, F64 = (DType(f"float{bits}", f"f{bits}", "f", bits) for bits in (16, 32, 64))
BF16 = DType("bfloat16", "bf16", "f", 16)
I32, I64 = SIGNED[32], SIGNED[64]

ALL = (BOOL, *SIGNED.values(), *UNSIGNED.values(), F16, BF16, F32, F64)
BY_NAME = {dtype.name: dtype for dtype in ALL}
BY_IR = {dtype.ir: dtype for dtype in ALL}


def as_dtype(given: object) -> DType:
    """Also takes NumPy's types and PyTorch's."""
    name = _name_of(given)
    if name is None or name not in BY_NAME:
        raise MistakeError(f"{given!r} is not an element type, such as tl.float32")
    return BY_NAME[name]


def of_number(number: float) -> DType:
    """The type of a Python number that meets no other."""
    if isinstance(number, bool):
        return BOOL
    if isinstance(number, float):
        return F32
    for dtype in (I32, I64, UNSIGNED[64]):
        if dtype.holds(number):
            return dtype
    raise MistakeError(f"{number} does not fit 64 bits")


def common(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if a.is_floating() and b.is_floating():
        return F64 if F64 in (a, b) else F32
    if a.is_floating() or b.is_floating():
        real = a if a.is_floating() else b
        return F32 if real is BF16 else real
    return max(a, b, key=lambda dtype: (dtype.bits, dtype.kind == "u"))


def beside(dtype: DType, number: float) -> DType:
    """A Python number takes the type of what it meets, unless it is of a higher kind."""
    own = of_number(number)
    return dtype if _RANKS[own.kind] <= _RANKS[dtype.kind] else own
