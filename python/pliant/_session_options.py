"""ONNX Runtime's options and module functions. docs/reference/onnx-runtime.md describes them."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pliant import _arguments, _core, _ort_value
from pliant._arrays import Array
from pliant._controls import Cancellation, ThreadPool
from pliant._errors import InvalidArgumentError, UnimplementedError
from pliant._ort_value import OrtValue

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"


@dataclass
class _Process:
    """What the module's functions have set for the sessions that are made afterwards."""

    replaces_onnxruntime: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # Those of replace_onnxruntime
    seed: int | None = None
    thread_pool: ThreadPool | None = None


process = _Process()


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def not_offered(what: str, instead: str) -> NoReturn:
    raise UnimplementedError(f"Pliant does not offer ONNX Runtime's {what}; {instead}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgumentError(f"there is no configuration entry {key!r}")
    return entries[key]


# With slots, setting a misspelt option is an error.
@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """In place of ONNX Runtime's. A session reads them once, when it is created."""

    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""  # Only ONNX Runtime can write it; see InferenceSession.
    use_per_session_threads: bool = True

    # These tune ONNX Runtime's own workings, and change nothing here.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _external_initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Compiles for this one size. A name that no input has is ignored."""
        self._sizes_by_name[name] = _arguments.count("the size", size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = _arguments.count("the size", size)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Only the entry that names a folder of external data has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def register_custom_ops_library(self, *arguments: object) -> NoReturn:
        not_offered("custom operators", "export the model with ONNX's own")

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces an initializer, if the model has it. A session copies the value as it loads."""
        _add(self._initializers, name, _ort_value.array_of(f"initializer {name!r}", value))

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """Gives initializers whose files are then not read. The model must have each of them."""
        if len(names) != len(values):
            raise InvalidArgumentError("the names and the values must have the same length")
        for name, value in zip(names, values, strict=True):
            array = _ort_value.array_of(f"initializer {name!r}", value)
            _add(self._external_initializers, name, array)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of files of external data, by the locations that the model names."""
        if not len(names) == len(buffers) == len(lengths):
            raise InvalidArgumentError("the names, buffers and lengths must have the same length")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = buffer if type(buffer) is bytes else memoryview(buffer).tobytes()
            length = _arguments.count(f"the length of {name!r}", length, len(contents))
            _add(self._files, name, contents[:length])

    def has_providers(self) -> bool:
        return False

    def _holds_weights(self) -> bool:
        return bool(self._initializers or self._external_initializers or self._files)

    def _overrides_dims(self) -> bool:
        return bool(self._sizes_by_name or self._sizes_by_denotation)


def _add(added: dict[str, Any], name: str, value: object) -> None:
    _arguments.text("the name", name)
    if name in added:
        raise InvalidArgumentError(f"{name!r} has been added already")
    added[name] = value


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """In place of ONNX Runtime's. Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _cancellation: Cancellation = field(default_factory=Cancellation, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While true, calls with these options raise CancelledError. Any thread may set it."""
        return self._cancellation.cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._cancellation.cancel()
        elif self._cancellation.cancelled:
            self._cancellation = Cancellation()

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)


def get_available_providers() -> list[str]:
    """Leaves out CUDA, or libraries would choose it unasked, and then bind its memory."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Has no effect, since Pliant keeps no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect, since Pliant keeps no log."""


def disable_telemetry_events() -> None:
    """Has no effect, since Pliant sends none."""


def enable_telemetry_events() -> None:
    """Has no effect, since Pliant sends none."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect, since Pliant itself finds a cuBLASLt that pip has installed."""


def get_build_info() -> str:
    return f"Pliant {_core.version()}"


def set_seed(seed: int, /) -> None:
    """Sets the option `seed` of the sessions that are made afterwards."""
    process.seed = _arguments.count("the seed", seed)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Makes the pool of later sessions whose options turn off `use_per_session_threads`."""
    process.thread_pool = ThreadPool(intra_op_num_threads)
