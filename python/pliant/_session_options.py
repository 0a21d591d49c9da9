"""ONNX Runtime's options and module functions. docs/from-onnx-runtime.md says what each does."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

from pliant import _arguments
from pliant._controls import Cancellation
from pliant._errors import InvalidArgumentError, UnimplementedError

CPU_PROVIDER = "CPUExecutionProvider"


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
    optimized_model_filepath: str = ""  # A session refuses any other value.

    # These tune ONNX Runtime's own workings, and change nothing here.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Compiles for this one size. A name that no input has is ignored."""
        self._sizes_by_name[name] = _arguments.count("the size", size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = _arguments.count("the size", size)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Keeps the entry, which has no effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def register_custom_ops_library(self, *arguments: object) -> NoReturn:
        not_offered("custom operators", "export the model with ONNX's own")

    def add_initializer(self, *arguments: object) -> NoReturn:
        not_offered("add_initializer", "store the tensor in the model, or make it an input")

    def add_external_initializers(self, *arguments: object) -> NoReturn:
        not_offered("add_external_initializers", "load the model by its path")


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
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Has no effect, since Pliant keeps no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect, since Pliant keeps no log."""


def disable_telemetry_events() -> None:
    """Has no effect, since Pliant sends none."""
