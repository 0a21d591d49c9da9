"""The real ONNX Runtime behind pliant.replace_onnxruntime, for the jobs of its own tools.

It is imported only once a tool needs it, so a program that only runs models never loads it.
"""

import importlib
import os
import sys
import threading
from types import ModuleType

from pliant._errors import UnimplementedError
from pliant._session_options import CPU_PROVIDER, SessionOptions

NATIVE = "onnxruntime.capi.onnxruntime_pybind11_state"
REPLACED = (
    "onnxruntime",
    "onnxruntime.capi",
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    NATIVE,
)

modules: dict[str, ModuleType] = {}
"""The real ones of REPLACED, once they have been imported."""
_importing = threading.Lock()


def module(name: str) -> ModuleType:
    """Raises ImportError if ONNX Runtime is not installed."""
    with _importing:
        if not modules:
            # Its modules import each other by name, so they must have their names back meanwhile.
            stand_ins = {name: sys.modules.pop(name) for name in REPLACED}
            try:
                modules.update({name: importlib.import_module(name) for name in REPLACED})
            finally:
                sys.modules.update(stand_ins)
    return modules[name]


def write_optimized_model(
    source: bytes | memoryview, settings: SessionOptions, disabled_optimizers: object
) -> None:
    """Has ONNX Runtime write `optimized_model_filepath`, by which its tools optimize a graph."""
    try:
        real = module("onnxruntime")
    except ImportError as error:
        raise UnimplementedError(
            "optimized_model_filepath asks for a graph that ONNX Runtime has optimized; "
            f"install onnxruntime for that ({error})"
        ) from error
    options = real.SessionOptions()
    options.optimized_model_filepath = os.fspath(settings.optimized_model_filepath)
    level = int(settings.graph_optimization_level)
    options.graph_optimization_level = real.GraphOptimizationLevel(level)
    options.log_severity_level = settings.log_severity_level
    for key, value in settings._entries.items():
        options.add_session_config_entry(key, value)
    for name, size in settings._sizes_by_name.items():
        options.add_free_dimension_override_by_name(name, size)
    for denotation, size in settings._sizes_by_denotation.items():
        options.add_free_dimension_override_by_denotation(denotation, size)

    # The options only borrow these, so they are kept until the session is made.
    shared, external = (
        {name: real.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()}
        for arrays in (settings._initializers, settings._external_initializers)
    )
    for name, tensor in shared.items():
        options.add_initializer(name, tensor)
    if external:
        options.add_external_initializers(list(external), list(external.values()))
    if files := settings._files:
        options.add_external_initializers_from_files_in_memory(
            list(files), list(files.values()), list(map(len, files.values()))
        )
    model = bytes(source) if isinstance(source, memoryview) else os.fsdecode(source)
    real.InferenceSession(model, options, [CPU_PROVIDER], disabled_optimizers=disabled_optimizers)
