"""pliant.replace_onnxruntime.

It puts new modules in sys.modules under the names of ONNX Runtime's core. If ONNX Runtime is
installed they have its folders as their path, so its tools in Python are still found there.
"""

import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Unpack

from pliant import _errors, _installed_onnxruntime, _options, _session_options
from pliant._installed_onnxruntime import NATIVE, REPLACED
from pliant._type_helper import TypeHelper
from pliant.capi import onnxruntime_inference_collection, onnxruntime_pybind11_state

# Native functions that ONNX Runtime's tools import, and that have nothing to do with sessions
_FOR_TOOLS = re.compile("quantize_.*|pack_.*|get_all_op.*|opkernel|schemadef")


def replace_onnxruntime(**options: Unpack[_options.Options]) -> None:
    """Makes `import onnxruntime` give Pliant, in this process from now on.

    ONNX Runtime need not be installed. Call this before importing the libraries that use it; if
    some are imported already, their global names for its modules and classes are rebound.

    `options` are those of pliant.load. They apply to every InferenceSession made afterwards, in
    place of those of an earlier call.
    """
    checked = _options.check(options)
    if not _session_options.process.replaces_onnxruntime:
        _install()
    _session_options.process.replaces_onnxruntime = True
    _session_options.process.options = checked


def _install() -> None:
    imported = sys.modules.get("onnxruntime")
    if imported is sys.modules["pliant"]:  # Someone has tried to do this by hand.
        imported = None
        del sys.modules["onnxruntime"]
    if imported is not None:
        real = {name: importlib.import_module(name) for name in REPLACED}
        _installed_onnxruntime.modules.update(real)
    spec = importlib.util.find_spec("onnxruntime")
    # A folder of that name without __init__.py, as an uninstall can leave, has no origin.
    stand_ins = _stand_ins(Path(spec.origin).parent if spec and spec.origin else None)

    for name, module in [*sys.modules.items(), *stand_ins.items()]:
        parent, _, child = name.rpartition(".")
        if parent in stand_ins:
            setattr(stand_ins[parent], child, module)
    sys.modules.update(stand_ins)
    if imported is not None:
        _rebind(real, stand_ins)


def _stand_ins(installed: Path | None) -> dict[str, ModuleType]:
    from pliant import _onnxruntime_metadata  # It would slow every import of the package.

    native = _public(onnxruntime_pybind11_state)
    classes = _public(onnxruntime_inference_collection)
    top = {
        name: value
        for name, value in native.items()
        if not (isinstance(value, type) and issubclass(value, Exception))
    }
    version = _onnxruntime_metadata.version()
    top |= {"IOBinding": classes["IOBinding"], "get_version_string": lambda: version}
    top["__version__"] = version
    top["__file__"] = str((installed or Path(__file__).parent) / "__init__.py")
    if installed:
        native["__getattr__"] = _native_for_tools

    modules = [
        _module("onnxruntime", top, [installed] if installed else []),
        _module("onnxruntime.capi", {}, [installed / "capi"] if installed else []),
        _module("onnxruntime.capi._pybind_state", native),
        _module("onnxruntime.capi.onnxruntime_inference_collection", classes),
        _module(NATIVE, native),
    ]
    if not installed:
        modules += [
            _module("onnxruntime.transformers", {}, []),
            _module("onnxruntime.transformers.io_binding_helper", {"TypeHelper": TypeHelper}),
        ]
    return {module.__name__: module for module in modules}


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


def _module(
    name: str, members: Mapping[str, object], path: Sequence[Path] | None = None
) -> ModuleType:
    """With a path, it is a package. It has a spec, since libraries probe with find_spec."""
    spec = importlib.machinery.ModuleSpec(name, None, origin="pliant")
    spec.submodule_search_locations = None if path is None else list(map(str, path))
    module = ModuleType(name, "Pliant in place of ONNX Runtime; see pliant.replace_onnxruntime.")
    vars(module).update(members, __spec__=spec, __package__=spec.parent)
    if path is not None:
        module.__path__ = list(map(str, path))
    return module


def _native_for_tools(name: str) -> object:
    if not _FOR_TOOLS.fullmatch(name):
        raise AttributeError(f"Pliant does not offer ONNX Runtime's {name!r}")
    return getattr(_installed_onnxruntime.module(NATIVE), name)


def _rebind(real: Mapping[str, ModuleType], stand_ins: Mapping[str, ModuleType]) -> None:
    """Redirects the global names that earlier imports bound. The real modules keep theirs."""
    ours_by_id: dict[int, object] = {}
    for name, module in real.items():
        ours_by_id[id(module)] = stand_ins[name]
        for member, ours in vars(stand_ins[name]).items():
            if callable(ours) and member in vars(module):
                ours_by_id[id(vars(module)[member])] = ours
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Asking a lazy module for any attribute in the usual way would load it.
            names = object.__getattribute__(module, "__dict__")
            found = [(name, id(value)) for name, value in list(names.items())]
            names.update({name: ours_by_id[key] for name, key in found if key in ours_by_id})
    for subclass in real["onnxruntime"].InferenceSession.__subclasses__():
        _errors.warn(
            f"{subclass.__module__}.{subclass.__qualname__} derives from ONNX Runtime's session, "
            "and cannot be moved to Pliant; call pliant.replace_onnxruntime() before importing it",
            RuntimeWarning,
        )
