"""Says what a format's schema has, and which of it a file uses."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import (  # type: ignore[import-untyped]
    descriptor_pb2,
    descriptor_pool,
    message_factory,
)


def load_schema(proto: Path) -> Any:
    """Returns the descriptor of a model.proto."""
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(["protoc", "-o", out.name, proto.name], cwd=proto.parent, check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


def read_file(schema: Any, path: Path) -> Any:
    file_class = message_factory.GetMessageClass(schema.message_types_by_name["File"])
    return file_class.FromString(path.read_bytes())


def features(schema: Any) -> dict[str, object]:
    """Each field, and each value of each enum field, with what decides its bytes."""
    found: dict[str, object] = {}
    for message in schema.message_types_by_name.values():
        for field in message.fields:
            name = f"{message.name}.{field.name}"
            found[name] = (field.number, field.type, field.is_repeated, field.has_presence)
            for value in field.enum_type.values if field.enum_type else ():
                found[f"{name}={value.name}"] = value.number
    return found


def used_features(message: Any) -> Iterator[str]:
    """The keys of features() that `message` and its parts use."""
    present = dict(message.ListFields())
    for field in message.DESCRIPTOR.fields:
        name = f"{message.DESCRIPTOR.name}.{field.name}"
        value = getattr(message, field.name)
        if field in present:
            yield name
        if field.enum_type and (field in present or not field.has_presence):
            yield f"{name}={field.enum_type.values_by_number[value].name}"
        if field.message_type and field in present:
            for part in value if field.is_repeated else [value]:
                yield from used_features(part)


def kernels(steps: Any) -> Iterator[Any]:
    for step in steps:
        if step.HasField("kernel"):
            yield step.kernel
        yield from kernels([*step.branch.then_steps, *step.branch.else_steps, *step.loop.steps])


def imports(code: Any) -> set[str]:
    """The functions that a Code message's object takes from the runtime."""
    with tempfile.NamedTemporaryFile() as out:
        out.write(code.object)
        out.flush()
        listing = subprocess.check_output(["nm", "--undefined-only", "-j", out.name], text=True)
    return set(listing.split())
