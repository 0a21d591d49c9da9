"""What ONNX Runtime's native module has. Each exception is one of Pliant's, or derives from one."""

from pliant import _errors
from pliant._declarations import ModelMetadata as ModelMetadata
from pliant._errors import InvalidGraph as InvalidGraph
from pliant._errors import InvalidProtobuf as InvalidProtobuf
from pliant._ort_value import OrtValue as OrtValue
from pliant._session import InferenceSession as InferenceSession
from pliant._session import NodeArg as NodeArg
from pliant._session_options import ExecutionMode as ExecutionMode
from pliant._session_options import ExecutionOrder as ExecutionOrder
from pliant._session_options import GraphOptimizationLevel as GraphOptimizationLevel
from pliant._session_options import RunOptions as RunOptions
from pliant._session_options import SessionOptions as SessionOptions
from pliant._session_options import disable_telemetry_events as disable_telemetry_events
from pliant._session_options import enable_telemetry_events as enable_telemetry_events
from pliant._session_options import get_all_providers as get_all_providers
from pliant._session_options import get_available_providers as get_available_providers
from pliant._session_options import get_build_info as get_build_info
from pliant._session_options import get_device as get_device
from pliant._session_options import preload_dlls as preload_dlls
from pliant._session_options import set_default_logger_severity as set_default_logger_severity
from pliant._session_options import set_default_logger_verbosity as set_default_logger_verbosity
from pliant._session_options import set_global_thread_pool_sizes as set_global_thread_pool_sizes
from pliant._session_options import set_seed as set_seed

InvalidArgument = _errors.InvalidArgumentError
NoSuchFile = _errors.NotFoundError
NotImplemented = _errors.UnimplementedError
# ONNX Runtime raises these two for failures of any kind, so either must catch them all.
Fail = RuntimeException = _errors.Error


class DeviceReset(_errors.Error):
    """Never raised."""


class EngineError(_errors.Error):
    """Never raised."""


class EPFail(_errors.Error):
    """Never raised."""


class ModelLoadCanceled(_errors.Error):
    """Never raised."""


class ModelLoaded(_errors.Error):
    """Never raised."""


class ModelRequiresCompilation(_errors.Error):
    """Never raised."""


class NoModel(_errors.Error):
    """Never raised."""


class NotFound(_errors.Error):
    """Never raised. A missing file is NoSuchFile."""
