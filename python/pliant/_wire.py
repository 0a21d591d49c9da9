"""Protobuf's wire format, for the few fields of an ONNX file that a session reads or replaces.

onnx is not a dependency. The users of this module take their field numbers from onnx.proto.
"""

from collections.abc import Callable, Iterator
from typing import Self

_MOST_FIELDS = 3_000_000  # Bounds the time that a hostile file can take.
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


class Reader:
    """A message or a string is the slice of the contents that it takes.

    Every method raises ValueError if the encoding is damaged.
    """

    def __init__(self, read_part: Callable[[slice], bytes], size: int) -> None:
        self.whole = slice(0, size)
        self._read_part = read_part
        self._fields_left = _MOST_FIELDS

    @classmethod
    def of(cls, contents: memoryview) -> Self:
        return cls(lambda part: bytes(contents[part]), len(contents))

    def fields(self, message: slice) -> Iterator[tuple[int, int | slice]]:
        """Each field's number and value. Fields of a fixed width are skipped."""
        return ((number, value) for number, value, _ in self.placed_fields(message))

    def placed_fields(self, message: slice) -> Iterator[tuple[int, int | slice, slice]]:
        """The same, with the slice that the whole field takes, from its tag on."""
        position = message.start
        while position < message.stop:
            self._fields_left -= 1
            start = position
            tag, position = self._varint(position)
            number, kind = tag >> 3, tag & 7
            if self._fields_left < 0:
                raise ValueError(f"it has more than {_MOST_FIELDS:,} fields")
            if kind not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
                raise ValueError("a field is of an unknown kind")
            if kind in (_FIXED64, _FIXED32):
                position += 8 if kind == _FIXED64 else 4
                continue
            value, position = self._varint(position)
            if kind == _VARINT:
                yield number, value - 2**64 if value >= 2**63 else value, slice(start, position)
            elif position + value <= message.stop:
                yield number, slice(position, position + value), slice(start, position + value)
                position += value
            else:
                raise ValueError("a field runs past its message")

    def nested(self, message: slice, first: int, *rest: int) -> Iterator[slice]:
        """Every message or string that this path of field numbers leads to."""
        for number, value in self.fields(message):
            if number == first and isinstance(value, slice):
                yield from self.nested(value, *rest) if rest else (value,)

    def string(self, message: slice, *path: int) -> str:
        values = list(self.nested(message, *path))
        return self.text(values[-1]) if values else ""

    def integers(self, message: slice, wanted: int) -> list[int]:
        """The values of a repeated field, packed or not."""
        found = []
        for number, value in self.fields(message):
            if number == wanted and isinstance(value, int):
                found.append(value)
            elif number == wanted and isinstance(value, slice):
                position = value.start
                while position < value.stop:
                    element, position = self._varint(position)
                    found.append(element)
        return found

    def text(self, value: slice) -> str:
        return self._read_part(value).decode(errors="surrogateescape")

    def _varint(self, position: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self._read_part(slice(position, position + 10))):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
        raise ValueError("a varint is too long or cut short")


def field(number: int, value: int | str | bytes) -> bytes:
    """Encodes an integer that is not negative, a string or a message."""
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    contents = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return _varint(number << 3 | _BYTES) + _varint(len(contents)) + contents


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
