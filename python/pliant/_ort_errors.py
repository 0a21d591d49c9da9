"""ONNX Runtime's exception classes. Each is one of Pliant's, or derives from one."""

# ruff: noqa: N818

from pliant._errors import Error, InvalidArgumentError, NotFoundError, UnimplementedError

InvalidArgument = InvalidArgumentError
NoSuchFile = NotFoundError
NotImplemented = UnimplementedError
# ONNX Runtime raises these two for failures of any kind, so either must catch them all.
Fail = RuntimeException = Error


class InvalidProtobuf(InvalidArgumentError):
    """The model is not an ONNX file, or is cut short."""


class InvalidGraph(InvalidArgumentError):
    """The model is an ONNX file, but cannot be compiled as it is with these options."""


class DeviceReset(Error):
    """Never raised."""


class EngineError(Error):
    """Never raised."""


class EPFail(Error):
    """Never raised."""


class ModelLoadCanceled(Error):
    """Never raised."""


class ModelLoaded(Error):
    """Never raised."""


class ModelRequiresCompilation(Error):
    """Never raised."""


class NoModel(Error):
    """Never raised."""


class NotFound(Error):
    """Never raised. A missing file is NoSuchFile."""
