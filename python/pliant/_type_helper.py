"""The part of onnxruntime.transformers that Optimum needs to run a model."""

import importlib
from typing import Any

import numpy as np

from pliant import _ort_value
from pliant._errors import InvalidArgumentError

_DTYPE_NAMES = {_ort_value.type_name(name): name for name in _ort_value.ONNX_NUMBERS}


class TypeHelper:
    """Converts a NodeArg's type, such as 'tensor(float)'."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[np.generic]:
        scalar: type[np.generic] = _ort_value.dtype_of(_dtype_name(ort_type)).type
        return scalar

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:  # noqa: ANN401
        return getattr(importlib.import_module("torch"), _dtype_name(ort_type))

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return _ort_value.ONNX_NUMBERS[_dtype_name(ort_type)]


def _dtype_name(ort_type: str) -> str:
    if ort_type not in _DTYPE_NAMES:
        raise InvalidArgumentError(f"Pliant has no values of the type {ort_type!r}")
    return _DTYPE_NAMES[ort_type]
