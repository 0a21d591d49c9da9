"""The options of pliant.compile and pliant.load."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

import numpy as np

from pliant import _arguments
from pliant._controls import ThreadPool
from pliant._errors import InvalidArgumentError, InvalidTypeError


class Options(TypedDict, total=False):
    """The keywords that loading takes. None leaves the default."""

    device: int | None
    threads: int | None
    thread_pool: ThreadPool | None
    memory_limit: int | str | None
    copy_file: bool | None
    verify_weights: bool | None
    seed: int | None

    # Only for ONNX models
    target: str | None
    allow_tf32: bool | None
    cpu: str | Sequence[str] | None
    dims: Mapping[str, int | tuple[int, int]] | None
    precision: str | None
    fusion: str | None
    skip_padding: bool | str | None
    versions: bool | None
    ignore_dim_names: bool | None
    freeze_initializers: bool | None
    assume: str | None
    recompile: bool | None
    dump_ir: _arguments.FilePath | None
    cache: bool | None
    cache_dir: _arguments.FilePath | None
    cache_limit: int | str | None


def _int32(what: str, value: object) -> int:
    return _arguments.count(what, value, _arguments.INT32_MAX)


def _thread_pool(what: str, value: object) -> ThreadPool:
    if not isinstance(value, ThreadPool):
        raise _arguments.wrong_type(what, "a pliant.ThreadPool", value)
    return value


def _size(what: str, value: object) -> int:
    if isinstance(value, str):
        match = re.fullmatch("([0-9]{1,19})([KMGT]?)", value.upper())
        if not match:
            raise InvalidArgumentError(f"{what} must be bytes, as in 4096 or '512M', not {value!r}")
        value = int(match[1]) * 1024 ** ["", "K", "M", "G", "T"].index(match[2])
    return _arguments.count(what, value)


def _when(what: str, value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"always" if value else b"never"
    if not isinstance(value, str):
        raise _arguments.wrong_type(what, "True, False or a string", value)
    return _arguments.text(what, value)


def _cpu_levels(what: str, value: object) -> list[bytes]:
    levels = value.split(",") if isinstance(value, str) else value
    if not isinstance(levels, list | tuple):
        raise _arguments.wrong_type(what, "a string or a list of strings", value)
    return [_arguments.text(f"a level in {what}", level) for level in levels]


def _dims(what: str, value: object) -> list[tuple[bytes, int, int]]:
    if not isinstance(value, Mapping):
        raise _arguments.wrong_type(what, "a dict such as {'batch': 1, 'seq': (1, 512)}", value)
    ranges = []
    for name, size in value.items():
        entry = f"dims[{name!r}]"
        ends = size if isinstance(size, tuple | list) else (size, size)
        if len(ends) != 2:
            raise InvalidArgumentError(f"{entry} must be a size or (min, max), not {size!r}")
        least, most = (_arguments.count(entry, end) for end in ends)
        if least > most:
            raise InvalidArgumentError(f"{entry} has a min of {least}, above its max of {most}")
        ranges.append((_arguments.text(f"a name in {what}", name), least, most))
    return ranges


_Readers = dict[str, Callable[[str, object], object]]

_LOAD: _Readers = {
    "device": _int32,
    "threads": _int32,
    "thread_pool": _thread_pool,
    "memory_limit": _size,
    "copy_file": _arguments.flag,
    "verify_weights": _arguments.flag,
    "seed": _arguments.count,
}
_COMPILE: _Readers = {
    "target": _arguments.text,
    "allow_tf32": _arguments.flag,
    "cpu": _cpu_levels,
    "dims": _dims,
    "precision": _arguments.text,
    "fusion": _arguments.text,
    "skip_padding": _when,
    "versions": _arguments.flag,
    "ignore_dim_names": _arguments.flag,
    "freeze_initializers": _arguments.flag,
    "assume": _arguments.text,
    "recompile": _arguments.flag,
    "dump_ir": _arguments.path,
    "cache": _arguments.flag,
    "cache_dir": _arguments.path,
    "cache_limit": _size,
}
_ALL = _LOAD | _COMPILE


def for_onnx(options: Mapping[str, object]) -> dict[str, object]:
    """Checks the options, and gives them in the form that the extension reads."""
    for name in options:
        if name not in _ALL:
            raise InvalidTypeError(f"unknown option {name!r}; {_arguments.choices(name, _ALL)}")
    return {
        name: _ALL[name](f"the option {name!r}", value)
        for name, value in options.items()
        if value is not None
    }


def for_compiled(options: Mapping[str, object]) -> dict[str, object]:
    """The same for a model that is compiled already."""
    read = for_onnx(options)
    for name in read:
        if name in _COMPILE:
            raise InvalidArgumentError(
                f"the option {name!r} is for compiling ONNX, but this model is compiled already"
            )
    return read


def check(options: Mapping[str, object]) -> dict[str, object]:
    """Checks options that will be used later, and gives those that are not None."""
    return {name: options[name] for name in for_onnx(options)}
