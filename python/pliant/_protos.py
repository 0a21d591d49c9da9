"""An onnx.ModelProto, handled through protobuf's reflection so that onnx need not be imported."""

from typing import Any, Protocol

import numpy as np

_MESSAGE_LIMIT = 2**31 - 1
_SMALLEST_EXTERNAL = 1024  # Bytes
_LOCATION_PREFIX = "/tensor/"  # No valid model names an absolute path.
_EXTERNAL = 1  # TensorProto.DataLocation
_TYPED_FIELDS = {"float_data": "<f4", "double_data": "<f8", "int64_data": "<i8"}


ExternalData = dict[bytes, bytes]  # The contents of each location


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def is_model(value: object) -> bool:
    name: str = getattr(getattr(value, "DESCRIPTOR", None), "name", "")
    return name == "ModelProto" and not isinstance(value, type)


def serialize(model: Any) -> tuple[bytes, ExternalData]:  # noqa: ANN401
    """The model's contents. If one message cannot hold them, its large tensors are given apart."""
    external: ExternalData = {}
    contents = _serialize_whole(model)
    if contents is None:
        skeleton = type(model)()
        _copy_without_weights(model, skeleton, external)
        contents = skeleton.SerializeToString()
    return contents, external


def _serialize_whole(model: ModelProto) -> bytes | None:
    from google.protobuf.message import EncodeError

    try:
        contents = model.SerializeToString()
    except (EncodeError, ValueError):  # Which it is depends on protobuf's implementation.
        return None
    return contents if len(contents) < _MESSAGE_LIMIT else None


def _copy_without_weights(source: Any, copy: Any, data: ExternalData) -> None:  # noqa: ANN401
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


def _move_out(field: str, value: Any, tensor: Any, data: ExternalData) -> bool:  # noqa: ANN401
    """If the field holds many elements, puts them in `data` and points `tensor` there."""
    if field in _TYPED_FIELDS:
        value = np.asarray(value, _TYPED_FIELDS[field]).tobytes()
    elif field != "raw_data":
        return False
    if len(value) < _SMALLEST_EXTERNAL:
        return False
    location = f"{_LOCATION_PREFIX}{len(data)}"
    data[location.encode()] = value
    tensor.data_location = _EXTERNAL
    tensor.external_data.add(key="location", value=location)
    return True
