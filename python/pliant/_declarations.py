"""What an ONNX file declares about itself, which InferenceSession reports as ONNX Runtime does.

A compiled model does not keep this. The field numbers are those of onnx.proto. Nodes and weights
are skipped.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pliant._wire import Reader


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
    ir_version: int = 0
    initializers: set[str] = field(default_factory=set)


def read(source: bytes | memoryview, with_initializers: bool = False) -> Declarations | None:
    """`source` is a path or contents. None if it cannot be read, which the compiler reports."""
    try:
        if isinstance(source, memoryview):
            return _model(Reader.of(source), with_initializers)
        path = Path(os.fsdecode(source))
        if not path.is_file():
            return None
        with path.open("rb") as file:
            reader = Reader(lambda part: _read_part(file, part), file.seek(0, os.SEEK_END))
            return _model(reader, with_initializers)
    except (OSError, ValueError):
        return None


def _read_part(file: BinaryIO, part: slice) -> bytes:
    """A mapped file would end the process if it were truncated meanwhile."""
    file.seek(part.start)
    return file.read(part.stop - part.start)


def _model(reader: Reader, with_initializers: bool) -> Declarations:
    found = Declarations()
    metadata = found.metadata
    for number, value in reader.fields(reader.whole):
        match number, value:
            case 1, int():
                found.ir_version = value
            case 2, slice():
                metadata.producer_name = reader.text(value)
            case 4, slice():
                metadata.domain = reader.text(value)
            case 5, int():
                metadata.version = value
            case 6, slice():
                metadata.description = reader.text(value)
            case 7, slice():
                _graph(reader, value, found, with_initializers)
            case 14, slice():
                metadata.custom_metadata_map[reader.string(value, 1)] = reader.string(value, 2)
    return found


def _graph(reader: Reader, graph: slice, found: Declarations, with_initializers: bool) -> None:
    for number, value in reader.fields(graph):
        match number, value:
            case 2, slice():
                found.metadata.graph_name = reader.text(value)
            case 5, slice() if with_initializers:
                found.initializers.add(reader.string(value, 8))
            case 10, slice():
                found.metadata.graph_description = reader.text(value)
            case 11 | 12, slice():
                # ValueInfoProto.type.tensor_type.shape.dim
                dims = [_dim(reader, dim) for dim in reader.nested(value, 2, 1, 2, 1)]
                (found.inputs if number == 11 else found.outputs)[reader.string(value, 1)] = dims


def _dim(reader: Reader, message: slice) -> Dim:
    dim = Dim()
    for number, value in reader.fields(message):
        match number, value:
            case 1, int():
                dim.size = value if value >= 0 else None
            case 2, slice():
                dim.name = reader.text(value) or None
            case 3, slice():
                dim.denotation = reader.text(value)
    return dim
