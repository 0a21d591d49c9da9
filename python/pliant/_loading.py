"""pliant.compile and pliant.load.

A compiled model is machine code, so only load_compiled takes one, and what reaches it is decided
here and in InferenceSession.
"""

import importlib
import mmap
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, Unpack

from pliant import _arguments, _core, _errors, _nvidia_packages, _options, _protos
from pliant._kernels import operators
from pliant._model import Model

Contents = bytes | bytearray | memoryview | mmap.mmap
Source = bytes | memoryview  # A path, or a file's contents

_MAGIC = b"\x0a\x06PLIANT"


class ExportedProgram(Protocol):
    @property
    def graph_signature(self) -> object: ...


def compile(
    path_or_proto: _arguments.FilePath | Contents | _protos.ModelProto | ExportedProgram,
    **options: Unpack[_options.Options],
) -> Model:
    """Compiles a model, unless the cache has it, and loads it.

    It takes the path or the bytes of an ONNX file, an onnx.ModelProto or a
    torch.export.ExportedProgram. It refuses a compiled model, so the file need not be trusted.
    Only a path uses the cache by default: other weights reach the disk only with cache=True.
    """
    if _protos.is_model(path_or_proto):
        _options.check(options)
        contents, external = _protos.serialize(path_or_proto)
        return load_onnx(memoryview(contents), options, external)
    # If torch has not been imported, nothing is an ExportedProgram.
    if isinstance(path_or_proto, getattr(sys.modules.get("torch.export"), "ExportedProgram", ())):
        _options.check(options)
        back_end = importlib.import_module("pliant._torch")
        model: Model = back_end.compile_exported(path_or_proto, **options)
        return model
    wanted = "a path, bytes, an onnx.ModelProto or a torch.export.ExportedProgram"
    return load_onnx(as_source(path_or_proto, wanted), options)


def load(path: _arguments.FilePath | Contents, **options: Unpack[_options.Options]) -> Model:
    """Loads a .pliant file, or compiles an ONNX file as pliant.compile does, by path or bytes.

    A .pliant file is machine code, so trust it as you would a shared library. A file named *.onnx
    is never taken for one.
    """
    source = as_source(path, "a path or bytes")
    return load_compiled(source, options) if _is_compiled(source) else load_onnx(source, options)


def as_source(model: object, wanted: str) -> Source:
    if isinstance(model, str | os.PathLike):
        return _arguments.path("the model's path", model)
    if not isinstance(model, Contents):
        raise _arguments.wrong_type("the model", wanted, model)
    view = memoryview(model)
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def is_named(source: Source, suffix: bytes) -> bool:
    return isinstance(source, bytes) and source.lower().endswith(suffix)


def load_compiled(source: Source, options: Mapping[str, object]) -> Model:
    return _as_model(_core.load_compiled(source, _with_libraries(_options.for_compiled(options))))


def load_onnx(
    source: Source, options: Mapping[str, object], external: _protos.ExternalData | None = None
) -> Model:
    answers = operators.Answers()
    try:
        return _as_model(_jit(source, _options.for_onnx(options) | answers.options(), external))
    except _errors.Error as error:
        answers.explain(error)
        raise


def load_ir(text: str, options: Mapping[str, object]) -> _core.Model:
    """For the IR that this package writes. It is trusted, as a compiled model is."""
    return _jit(memoryview(text.encode()), _options.for_onnx(options) | {"source_is_ir": True})


def _jit(
    source: Source, options: dict[str, object], external: _protos.ExternalData | None = None
) -> _core.Model:
    loaded, messages = _core.load_onnx(source, _with_libraries(options), external or {})
    for message in messages:
        _errors.warn(message, _errors.CacheWarning)
    return loaded


def _with_libraries(options: dict[str, object]) -> dict[str, object]:
    folders = [os.fsencode(folder) for folder in _nvidia_packages.library_folders()]
    return {**options, "library_folders": folders}


def _as_model(loaded: _core.Model) -> Model:
    if warning := loaded.warning():
        _errors.warn(warning, RuntimeWarning)
    return Model(loaded)


def _is_compiled(source: Source) -> bool:
    if isinstance(source, memoryview):
        return source[: len(_MAGIC)] == _MAGIC
    if is_named(source, b".onnx"):
        return False
    if is_named(source, b".pliant"):
        return True
    path = Path(os.fsdecode(source))
    try:
        if not path.is_file():  # What is read from a pipe is gone.
            return False
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False  # The compiler reports it.
