"""Edits the bytes of an ONNX file so that some initializers have the values that a caller gave.

Each of them becomes external data, at a location that no valid model can name. The model then stays
under protobuf's 2 GiB however large they are. The field numbers are those of onnx.proto.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from pliant import _ort_value
from pliant._arrays import Array
from pliant._errors import InvalidArgumentError
from pliant._protos import ExternalData
from pliant._wire import Reader, field

# Every way from a model to a tensor: for each message, the messages in its fields.
_NESTING = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "node": {5: "attribute"},
    "attribute": {
        5: "tensor",
        6: "graph",
        10: "tensor",
        11: "graph",
        22: "sparse tensor",
        23: "sparse tensor",
    },
    "sparse tensor": {1: "tensor", 2: "tensor"},
}
_INITIALIZER = 5  # Of GraphProto
_LOCATION_PREFIX = "/initializer/"
_EXTERNAL = 1  # TensorProto.DataLocation
_TENSOR = 4  # AttributeProto.AttributeType


def external_locations(contents: memoryview) -> set[str]:
    """The files that the model's tensors name. Raises ValueError if it cannot be read."""
    reader = Reader.of(contents)

    def search(kind: str, message: slice) -> Iterator[str]:
        for number, value in reader.fields(message):
            if not isinstance(value, slice):
                continue
            if kind == "tensor":
                if number == 13 and reader.string(value, 1) == "location":
                    yield reader.string(value, 2)
            elif number in _NESTING[kind]:
                yield from search(_NESTING[kind][number], value)

    return set(search("model", reader.whole))


class Replacer:
    """Gives initializers new values, in subgraphs too. Constant nodes count as initializers.

    A name in `exact` must be in the model, with the shape of its new value. Any other is ignored
    if the model lacks it, as one set of options may serve several models.
    """

    def __init__(self, arrays: Mapping[str, Array], exact: set[str]) -> None:
        self.data: ExternalData = {}
        """What the edited model finds at its new locations."""
        self._arrays = arrays
        self._exact = exact
        self._locations: dict[str, str] = {}

    def edit(self, contents: memoryview) -> memoryview:
        self._contents, self._reader = contents, Reader.of(contents)
        edited = self._edit("model", self._reader.whole)
        if missing := self._exact - set(self._locations):
            raise InvalidArgumentError(
                f"add_external_initializers gave {min(missing)!r}, "
                "but the model has no initializer of that name"
            )
        return contents if edited is None else memoryview(edited)

    def _edit(self, kind: str, message: slice) -> bytes | None:
        """The new contents of a message, or None if they stay."""
        pieces: list[bytes | memoryview] = []
        position = message.start
        for number, value, place in self._reader.placed_fields(message):
            inner = _NESTING[kind].get(number)
            if inner is None or not isinstance(value, slice):
                continue
            new = self._replacement(inner, value) if kind == "graph" else None
            if new is None and inner in ("graph", "node", "attribute"):
                edited = self._edit(inner, value)
                new = None if edited is None else field(number, edited)
            if new is not None:
                pieces += [self._contents[position : place.start], new]
                position = place.stop
        return b"".join([*pieces, self._contents[position : message.stop]]) if pieces else None

    def _replacement(self, kind: str, message: slice) -> bytes | None:
        """The field that takes the place of this part of a graph, if any does."""
        reader = self._reader
        if kind == "node":
            name = reader.string(message, 2)
            if name not in self._arrays or reader.string(message, 4) != "Constant":
                return None
            value = field(1, "value") + field(20, _TENSOR) + field(5, self._tensor(name))
            return field(1, field(2, name) + field(4, "Constant") + field(5, value))
        name = reader.string(message, 8) if kind == "tensor" else reader.string(message, 1, 8)
        if name not in self._arrays:
            return None
        if kind == "tensor":
            self._check(name, reader.integers(message, 2), reader.integers(message, 1))
        return field(_INITIALIZER, self._tensor(name))

    def _check(self, name: str, types: list[int], dims: list[int]) -> None:
        array = self._arrays[name]
        if types and types[-1] != _ort_value.ONNX_NUMBERS[array.dtype.name]:
            raise InvalidArgumentError(
                f"the value given for initializer {name!r} has dtype {array.dtype}, "
                f"but the model has {_ort_value.dtype_of(types[-1])}"
            )
        if name in self._exact and dims != list(array.shape):
            raise InvalidArgumentError(
                f"the value given for initializer {name!r} has the shape {list(array.shape)}, "
                f"but the model has {dims}"
            )

    def _tensor(self, name: str) -> bytes:
        array = self._arrays[name]
        if name not in self._locations:
            self._locations[name] = f"{_LOCATION_PREFIX}{len(self._locations)}"
            self.data[self._locations[name].encode()] = _raw_data(array)
        return b"".join(
            [
                *(field(1, size) for size in array.shape),
                field(2, _ort_value.ONNX_NUMBERS[array.dtype.name]),
                field(8, name),
                field(13, field(1, "location") + field(2, self._locations[name])),
                field(14, _EXTERNAL),
            ]
        )


def _raw_data(array: Array) -> bytes:
    if array.dtype.name not in _ort_value.NIBBLES:
        return array.tobytes()
    nibbles = np.zeros(array.size + array.size % 2, np.uint8)
    nibbles[: array.size] = array.reshape(-1).view(np.uint8) & 0x0F
    return (nibbles[0::2] | nibbles[1::2] << 4).tobytes()
