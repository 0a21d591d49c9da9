"""What an ONNX file declares about itself, which InferenceSession reports as ONNX Runtime does.

A compiled model does not keep this, and onnx is not a dependency, so the few fields are read from
protobuf's wire format. The numbers are those of onnx.proto. Nodes and weights are skipped.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

_MOST_FIELDS = 3_000_000  # Bounds the time that a hostile file can take.
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


@dataclass
class ModelMetadata:
    """As ONNX Runtime's."""

    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 2**63 - 1  # ONNX Runtime's value for a model without one
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class Dim:
    size: int | None = None
    name: str | None = None
    denotation: str | None = None


@dataclass
class Declarations:
    metadata: ModelMetadata = field(default_factory=ModelMetadata)
    inputs: dict[str, list[Dim]] = field(default_factory=dict)
    outputs: dict[str, list[Dim]] = field(default_factory=dict)


def read(source: bytes | memoryview) -> Declarations | None:
    """`source` is a path or contents. None if it cannot be read, which the compiler reports."""
    try:
        if isinstance(source, memoryview):
            return _Reader(lambda part: bytes(source[part]), len(source)).model()
        path = Path(os.fsdecode(source))
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return _Reader(lambda part: _read_part(file, part), file.seek(0, os.SEEK_END)).model()
    except (OSError, ValueError):
        return None


def _read_part(file: BinaryIO, part: slice) -> bytes:
    """A mapped file would end the process if it were truncated meanwhile."""
    file.seek(part.start)
    return file.read(part.stop - part.start)


class _Reader:
    """A message or a string is the slice of the contents that it takes."""

    def __init__(self, read_part: Callable[[slice], bytes], size: int) -> None:
        self._read_part = read_part
        self._size = size
        self._fields_left = _MOST_FIELDS

    def model(self) -> Declarations:
        found = Declarations()
        metadata = found.metadata
        for number, value in self._fields(slice(0, self._size)):
            match number, value:
                case 2, slice():
                    metadata.producer_name = self._text(value)
                case 4, slice():
                    metadata.domain = self._text(value)
                case 5, int():
                    metadata.version = value
                case 6, slice():
                    metadata.description = self._text(value)
                case 7, slice():
                    self._graph(value, found)
                case 14, slice():
                    metadata.custom_metadata_map[self._string(value, 1)] = self._string(value, 2)
        return found

    def _graph(self, graph: slice, found: Declarations) -> None:
        for number, value in self._fields(graph):
            match number, value:
                case 2, slice():
                    found.metadata.graph_name = self._text(value)
                case 10, slice():
                    found.metadata.graph_description = self._text(value)
                case 11 | 12, slice():
                    # ValueInfoProto.type.tensor_type.shape.dim
                    dims = [self._dim(dim) for dim in self._nested(value, 2, 1, 2, 1)]
                    (found.inputs if number == 11 else found.outputs)[self._string(value, 1)] = dims

    def _dim(self, message: slice) -> Dim:
        dim = Dim()
        for number, value in self._fields(message):
            match number, value:
                case 1, int():
                    dim.size = value if value >= 0 else None
                case 2, slice():
                    dim.name = self._text(value) or None
                case 3, slice():
                    dim.denotation = self._text(value)
        return dim

    def _nested(self, message: slice, first: int, *rest: int) -> Iterator[slice]:
        for number, value in self._fields(message):
            if number == first and isinstance(value, slice):
                yield from self._nested(value, *rest) if rest else (value,)

    def _string(self, message: slice, number: int) -> str:
        values = list(self._nested(message, number))
        return self._text(values[-1]) if values else ""

    def _text(self, value: slice) -> str:
        return self._read_part(value).decode(errors="surrogateescape")

    def _fields(self, message: slice) -> Iterator[tuple[int, int | slice]]:
        position = message.start
        while position < message.stop:
            self._fields_left -= 1
            tag, position = self._varint(position)
            number, kind = tag >> 3, tag & 7
            if self._fields_left < 0 or kind not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
                raise ValueError("not an ONNX model")
            if kind in (_FIXED64, _FIXED32):
                position += 8 if kind == _FIXED64 else 4
                continue
            value, position = self._varint(position)
            if kind == _VARINT:
                yield number, value - 2**64 if value >= 2**63 else value
            elif position + value <= message.stop:
                yield number, slice(position, position + value)
                position += value
            else:
                raise ValueError("a field runs past its message")

    def _varint(self, position: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self._read_part(slice(position, position + 10))):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
        raise ValueError("a varint is too long or cut short")
