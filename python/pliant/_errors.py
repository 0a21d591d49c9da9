"""Exceptions and warnings. Each holds only its message, so it can be pickled."""

import sys
import warnings
from types import FrameType


class Error(RuntimeError):
    """Any failure that Pliant reports."""


class InvalidArgumentError(Error, ValueError):
    """Bad inputs, options or ONNX."""


class InvalidTypeError(InvalidArgumentError, TypeError):
    """An argument of the wrong type or dtype, or an unknown option."""


class KernelError(InvalidArgumentError):
    """A kernel's source is not valid. The message has the file, the line and the column."""


class NotFoundError(FileNotFoundError, Error):
    """A file or folder does not exist."""


class PermissionDeniedError(PermissionError, Error):
    """A file may not be read or written."""


class ResourceExhaustedError(Error, MemoryError):
    """There is too little memory or disk, or a call needs more than the memory limit."""


class UnimplementedError(Error, NotImplementedError):
    """An operator, type or feature that Pliant lacks."""


class FailedPreconditionError(Error):
    """Such as a compiled model for another CPU, or from a later release."""


class DataLossError(Error, ValueError):
    """A damaged compiled model."""


class DeadlineExceededError(TimeoutError, Error):
    """A call outlasted its timeout."""


class CancelledError(Error):
    """A call was stopped by its Cancellation."""


# An InferenceSession raises these two, which have ONNX Runtime's names.
class InvalidProtobuf(InvalidArgumentError):  # noqa: N818
    """The model is not an ONNX file, or is cut short."""


class InvalidGraph(InvalidArgumentError):  # noqa: N818
    """The model is an ONNX file, but cannot be compiled as it is with these options."""


class CacheWarning(RuntimeWarning):
    """The cache of compiled models could not be used. The model was loaded all the same."""


# By the C API's PliantCode. Any other code is treated as 2.
BY_CODE: dict[int, type[Error]] = {
    1: CancelledError,
    2: Error,
    3: InvalidArgumentError,
    4: DeadlineExceededError,
    5: NotFoundError,
    7: PermissionDeniedError,
    8: ResourceExhaustedError,
    9: FailedPreconditionError,
    12: UnimplementedError,
    15: DataLossError,
}


def warn(message: str, category: type[Warning]) -> None:
    """Attributes the warning to the nearest caller outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("pliant._"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
