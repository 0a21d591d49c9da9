"""Compiles an ONNX model that the exporter holds in memory."""

import tempfile
from pathlib import Path
from typing import Any

from onnxscript import ir

import pliant

_MOST_INLINE_BYTES = 1 << 30  # Protobuf stops at 2 GiB, and serialising makes two copies


def compile_onnx(model: Any, options: dict[str, Any]) -> pliant.Model:
    weights = model.graph.initializers.values()
    if sum(weight.const_value.nbytes for weight in weights) <= _MOST_INLINE_BYTES:
        return pliant.compile(ir.to_proto(model).SerializeToString(), **options)
    with tempfile.TemporaryDirectory(prefix="pliant-") as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="model.data")
        return pliant.compile(path, **options)
