"""Turns ONNX Runtime's overrides of free dims into the option `dims`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pliant._declarations import Declarations, Dim
from pliant._errors import InvalidArgumentError
from pliant._session_options import SessionOptions

# Exporters write these for "unknown". The compiler takes them for no name at all, and calls such a
# dim after its input and axis (compiler/onnx/graph/signature.cc).
_PLACEHOLDER = re.compile(r"-?(\?|None|[0-9]*)")
_FIRST_IR_VERSION_WITH_DEFAULTS = 4


def apply(
    settings: SessionOptions, declared: Declarations, options: Mapping[str, Any]
) -> dict[str, Any]:
    """`options` with the overrides. A dim that `options` has already stays as it is there."""
    promised = options.get("dims", {})
    frozen = (
        options.get("freeze_initializers") or declared.ir_version < _FIRST_IR_VERSION_WITH_DEFAULTS
    )
    free = []
    for name, dims in declared.inputs.items():
        if frozen and name in declared.initializers:
            continue
        for axis, dim in enumerate(dims):
            place = f"{name}[{axis}]"
            size = _override(settings, dim, place)
            if dim.size is None and dim.name not in promised:
                free.append((place, dim.name or "", size))

    # A denotation may single out one of the dims with a name, which then no longer share a size.
    sizes_of_name = defaultdict(set)
    for _, name, size in free:
        if not _PLACEHOLDER.fullmatch(name):
            sizes_of_name[name].add(size)
    merged = dict(options)
    if any(len(sizes) > 1 for sizes in sizes_of_name.values()):
        merged["ignore_dim_names"] = True

    taken = {dim.name for dims in declared.inputs.values() for dim in dims}
    overridden = {}
    for place, name, size in free:
        while place in taken:
            place += "'"
        if size is not None:
            by_place = merged.get("ignore_dim_names") or _PLACEHOLDER.fullmatch(name)
            overridden[place if by_place else name] = size
    if overridden:
        merged["dims"] = {**overridden, **promised}
    return merged


def _override(settings: SessionOptions, dim: Dim, place: str) -> int | None:
    by_name = settings._sizes_by_name.get(dim.name) if dim.name else None
    if not dim.denotation or dim.denotation.lower() not in settings._sizes_by_denotation:
        return by_name
    size = settings._sizes_by_denotation[dim.denotation.lower()]
    for other, cause in ((dim.size, "the model"), (by_name, f"the override of {dim.name!r}")):
        if other not in (None, size):
            raise InvalidArgumentError(
                f"the override of the denotation {dim.denotation!r} makes {place} {size}, "
                f"but {cause} makes it {other}"
            )
    return size
