"""The options of pliant.compile and pliant.load."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

import numpy as np

from pliant import _arguments
from pliant._controls import ThreadPool
from pliant._errors import InvalidArgumentError, InvalidTypeError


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


class _LoadOptions(TypedDict, total=False):
    """The options that any model takes. Each has its type, and the function that checks it."""

    device: Annotated[int | None, _int32]
    threads: Annotated[int | None, _int32]
    thread_pool: Annotated[ThreadPool | None, _thread_pool]
    memory_limit: Annotated[int | str | None, _size]
    copy_file: Annotated[bool | None, _arguments.flag]
    verify_weights: Annotated[bool | None, _arguments.flag]
    seed: Annotated[int | None, _arguments.count]


class Options(_LoadOptions, total=False):
    """The keywords that loading takes. None leaves the default."""

    # Only for ONNX models
    target: Annotated[str | None, _arguments.text]
    allow_tf32: Annotated[bool | None, _arguments.flag]
    cpu: Annotated[str | Sequence[str] | None, _cpu_levels]
    dims: Annotated[Mapping[str, int | tuple[int, int]] | None, _dims]
    library: Annotated[str | None, _arguments.text]
    precision: Annotated[str | None, _arguments.text]
    fusion: Annotated[str | None, _arguments.text]
    skip_padding: Annotated[bool | str | None, _when]
    versions: Annotated[bool | None, _arguments.flag]
    ignore_dim_names: Annotated[bool | None, _arguments.flag]
    freeze_initializers: Annotated[bool | None, _arguments.flag]
    join_calls: Annotated[bool | None, _arguments.flag]
    assume: Annotated[str | None, _arguments.text]
    recompile: Annotated[bool | None, _arguments.flag]
    dump_ir: Annotated[_arguments.FilePath | None, _arguments.path]
    cache: Annotated[bool | None, _arguments.flag]
    cache_dir: Annotated[_arguments.FilePath | None, _arguments.path]
    cache_limit: Annotated[int | str | None, _size]


_ALL = {name: hint.__metadata__[0] for name, hint in Options.__annotations__.items()}
_COMPILE = _ALL.keys() - _LoadOptions.__annotations__.keys()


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
