"""Writes BERT-base as ONNX from its pretrained weights, without PyTorch.

The ops are those of PyTorch's older exporter, which ONNX Runtime's optimisers know how to fuse.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

import pretrained
from pliant_cli import Array

LAYERS, HEADS, WIDTH = 12, 12, 768
HEAD_SIZE = WIDTH // HEADS
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
OUTPUT = "last_hidden_state"


def read_safetensors(path: Path) -> dict[str, Array]:
    """Maps the file's float32 tensors."""
    data = np.memmap(path, mode="r")
    start = 8 + int(data[:8].view("<u8")[0])
    return {
        name: data[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(data[8:start].tobytes()).items()
        if entry.get("dtype") == "F32"
    }


class Builder:
    def __init__(self, weights: dict[str, Array]) -> None:
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def _constant(self, value: Array | float | list[int]) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def _op(self, kind: str, *operands: str | Array | float | list[int], **attributes: Any) -> str:  # noqa: ANN401
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def _linear(self, x: str, name: str) -> str:
        product = self._op("MatMul", x, self._weights[f"{name}.weight"].T)
        return self._op("Add", self._weights[f"{name}.bias"], product)

    def _norm(self, x: str, name: str) -> str:
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("gamma", "beta"))
        return self._op("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-12)

    def _embed(self) -> str:
        def look_up(table: str, indices: str) -> str:
            weights = self._weights[f"bert.embeddings.{table}_embeddings.weight"]
            return self._op("Gather", weights, indices)

        length = self._op("Gather", self._op("Shape", "input_ids"), 1)
        end = self._op("Unsqueeze", length, [0])
        positions = self._op("Slice", np.arange(512)[None], [0], end, [1], [1])
        x = self._op("Add", look_up("word", "input_ids"), look_up("token_type", "token_type_ids"))
        return self._norm(self._op("Add", x, look_up("position", positions)), "bert.embeddings")

    def _attend(self, x: str, penalties: str, name: str) -> str:
        def heads(part: str, order: list[int]) -> str:
            split = self._op("Reshape", self._linear(x, f"{name}.{part}"), [0, 0, HEADS, HEAD_SIZE])
            return self._op("Transpose", split, perm=order)

        scores = self._op("MatMul", heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]))
        masked = self._op("Add", self._op("Div", scores, math.sqrt(HEAD_SIZE)), penalties)
        mixed = self._op(
            "MatMul", self._op("Softmax", masked, axis=3), heads("value", [0, 2, 1, 3])
        )
        return self._op("Reshape", self._op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def _gelu(self, x: str) -> str:
        curve = self._op("Add", self._op("Erf", self._op("Div", x, math.sqrt(2))), 1.0)
        return self._op("Mul", self._op("Mul", x, curve), 0.5)

    def _add_to(self, x: str, update: str, name: str) -> str:
        return self._norm(self._op("Add", self._linear(update, f"{name}.dense"), x), name)

    def build(self) -> onnx.ModelProto:
        mask = self._op("Unsqueeze", self._op("Unsqueeze", "attention_mask", [1]), [2])
        hidden = self._op("Sub", 1.0, self._op("Cast", mask, to=TensorProto.FLOAT))
        penalties = self._op("Mul", hidden, float(np.finfo(np.float32).min))
        x = self._embed()
        for layer in range(LAYERS):
            name = f"bert.encoder.layer.{layer}"
            mixed = self._attend(x, penalties, f"{name}.attention.self")
            x = self._add_to(x, mixed, f"{name}.attention.output")
            wide = self._gelu(self._linear(x, f"{name}.intermediate.dense"))
            x = self._add_to(x, wide, f"{name}.output")
        self._nodes[-1].output[0] = OUTPUT
        dims = ["batch", "sequence"]
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, dims) for name in INPUTS]
        output = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [*dims, WIDTH])
        graph = helper.make_graph(self._nodes, "bert", inputs, [output], self._constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write(path: Path) -> Path:
    """Keeps a file that is newer than this script."""
    if not path.exists() or path.stat().st_mtime < Path(__file__).stat().st_mtime:
        weights = hf_hub_download(pretrained.REPOSITORIES["bert"], "model.safetensors")
        partial = path.with_name(f"partial-{path.name}")
        onnx.save(Builder(read_safetensors(Path(weights))).build(), partial)
        partial.replace(path)
    return path
