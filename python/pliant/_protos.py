"""An onnx.ModelProto, handled through protobuf's reflection so that onnx need not be imported."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

_MESSAGE_LIMIT = 2**31 - 1
_SMALLEST_EXTERNAL = 1024  # Bytes
_DATA_FILE = "weights.bin"
_EXTERNAL = 1  # TensorProto.DataLocation
_TYPED_FIELDS = {"float_data": "<f4", "double_data": "<f8", "int64_data": "<i8"}


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def is_model(value: object) -> bool:
    name: str = getattr(getattr(value, "DESCRIPTOR", None), "name", "")
    return name == "ModelProto" and not isinstance(value, type)


@contextlib.contextmanager
def as_source(model: Any) -> Iterator[bytes | memoryview]:  # noqa: ANN401
    """The model's contents or, if one message cannot hold it, the path of a temporary copy."""
    contents = _serialize(model)
    if contents is not None:
        yield memoryview(contents)
        return
    with tempfile.TemporaryDirectory(prefix="pliant-") as folder:
        skeleton = type(model)()
        with Path(folder, _DATA_FILE).open("wb") as data:
            _copy_without_weights(model, skeleton, data)
        path = Path(folder, "model.onnx")
        path.write_bytes(skeleton.SerializeToString())
        yield os.fsencode(path)


def _serialize(model: ModelProto) -> bytes | None:
    from google.protobuf.message import EncodeError

    try:
        contents = model.SerializeToString()
    except (EncodeError, ValueError):  # Which it is depends on protobuf's implementation.
        return None
    return contents if len(contents) < _MESSAGE_LIMIT else None


def _copy_without_weights(source: Any, copy: Any, data: BinaryIO) -> None:  # noqa: ANN401
    copy.SetInParent()
    for field, value in source.ListFields():
        if source.DESCRIPTOR.name == "TensorProto" and _move_out(field.name, value, copy, data):
            continue
        target = getattr(copy, field.name)
        repeated = hasattr(target, "extend")
        if field.message_type is None and repeated:
            target.extend(value)
        elif field.message_type is None:
            if field.name != "data_location" or value == _EXTERNAL:
                setattr(copy, field.name, value)
        elif repeated:
            for element in value:
                _copy_without_weights(element, target.add(), data)
        else:
            _copy_without_weights(value, target, data)


def _move_out(field: str, value: Any, tensor: Any, data: BinaryIO) -> bool:  # noqa: ANN401
    """If the field holds many elements, writes them to `data` and points `tensor` there."""
    if field in _TYPED_FIELDS:
        value = np.asarray(value, _TYPED_FIELDS[field]).tobytes()
    elif field != "raw_data":
        return False
    if len(value) < _SMALLEST_EXTERNAL:
        return False
    data.write(bytes(-data.tell() % 64))
    tensor.data_location = _EXTERNAL
    for key, entry in (("location", _DATA_FILE), ("offset", data.tell()), ("length", len(value))):
        tensor.external_data.add(key=key, value=str(entry))
    data.write(value)
    return True
