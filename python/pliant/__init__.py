"""Compiles an ONNX model once, and runs it fast at every input shape.

    model = pliant.compile("model.onnx")
    outputs = model.run({"x": x})

Code written for ONNX Runtime can instead `import pliant as ort`, and
pliant.replace_onnxruntime() moves the libraries that import it.
"""

from pliant import _core, capi, language
from pliant._controls import Cancellation, ThreadPool, Trace
from pliant._cuda import DeviceArray, Event
from pliant._declarations import ModelMetadata
from pliant._errors import (
    CacheWarning,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    KernelError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnimplementedError,
)
from pliant._io_binding import IOBinding
from pliant._kernels.definitions import SymbolicTensor
from pliant._kernels.dims import Dim
from pliant._kernels.kernel import Kernel, kernel
from pliant._kernels.operators import operator, require
from pliant._loading import compile, load
from pliant._model import Model, Preview, TensorSpec
from pliant._options import Options
from pliant._ort_value import OrtValue
from pliant._replacement import replace_onnxruntime
from pliant._session import InferenceSession, NodeArg
from pliant._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from pliant._state import State

__version__: str = _core.version()

__all__ = [
    "CacheWarning",
    "Cancellation",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "DeviceArray",
    "Dim",
    "Error",
    "Event",
    "ExecutionMode",
    "ExecutionOrder",
    "FailedPreconditionError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidTypeError",
    "Kernel",
    "KernelError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "NotFoundError",
    "Options",
    "OrtValue",
    "PermissionDeniedError",
    "Preview",
    "ResourceExhaustedError",
    "RunOptions",
    "SessionOptions",
    "State",
    "SymbolicTensor",
    "TensorSpec",
    "ThreadPool",
    "Trace",
    "UnimplementedError",
    "capi",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "kernel",
    "language",
    "load",
    "operator",
    "preload_dlls",
    "replace_onnxruntime",
    "require",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

# Tracebacks and pickles then use the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
