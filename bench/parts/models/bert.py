"""Writes BERT-base as ONNX from its pretrained weights, without PyTorch.

The ops are those of PyTorch's older exporter, which ONNX Runtime's optimisers know how to fuse.
"""

import json
import math
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnx import TensorProto

from parts.harness.pliant_cli import Array
from parts.models import pretrained
from parts.models.synthetic import Graph

LAYERS, HEADS, WIDTH = 12, 12, 768
HEAD_SIZE = WIDTH // HEADS
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
OUTPUT = "last_hidden_state"
DIMS = ("batch", "sequence")


def read_safetensors(path: Path) -> dict[str, Array]:
    """Maps the file's float32 tensors."""
    data = np.memmap(path, mode="r")
    start = 8 + int(data[:8].view("<u8")[0])
    return {
        name: data[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(data[8:start].tobytes()).items()
        if entry.get("dtype") == "F32"
    }


class Bert(Graph):
    def __init__(self, weights: dict[str, Array]) -> None:
        super().__init__(TensorProto.INT64, **dict.fromkeys(INPUTS, DIMS))
        self._weights = weights

    def _linear(self, x: str, name: str) -> str:
        product = self.node("MatMul", x, self._weights[f"{name}.weight"].T)
        return self.node("Add", self._weights[f"{name}.bias"], product)

    def _norm(self, x: str, name: str, result: str = "") -> str:
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("gamma", "beta"))
        return self.node("LayerNormalization", x, scale, bias, name=result, axis=-1, epsilon=1e-12)

    def _embed(self) -> str:
        def look_up(table: str, indices: str) -> str:
            weights = self._weights[f"bert.embeddings.{table}_embeddings.weight"]
            return self.node("Gather", weights, indices)

        length = self.node("Gather", self.node("Shape", "input_ids"), 1)
        end = self.node("Unsqueeze", length, [0])
        positions = self.node("Slice", np.arange(512)[None], [0], end, [1], [1])
        x = self.node("Add", look_up("word", "input_ids"), look_up("token_type", "token_type_ids"))
        return self._norm(self.node("Add", x, look_up("position", positions)), "bert.embeddings")

    def _attend(self, x: str, penalties: str, name: str) -> str:
        def heads(part: str, order: list[int]) -> str:
            split = self.node(
                "Reshape", self._linear(x, f"{name}.{part}"), [0, 0, HEADS, HEAD_SIZE]
            )
            return self.node("Transpose", split, perm=order)

        scores = self.node("MatMul", heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]))
        masked = self.node("Add", self.node("Div", scores, math.sqrt(HEAD_SIZE)), penalties)
        mixed = self.node(
            "MatMul", self.node("Softmax", masked, axis=3), heads("value", [0, 2, 1, 3])
        )
        return self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def _add_to(self, x: str, update: str, name: str, result: str = "") -> str:
        return self._norm(self.node("Add", self._linear(update, f"{name}.dense"), x), name, result)

    def write(self, path: Path) -> Path:
        mask = self.node("Unsqueeze", self.node("Unsqueeze", "attention_mask", [1]), [2])
        hidden = self.node("Sub", 1.0, self.node("Cast", mask, to=TensorProto.FLOAT))
        penalties = self.node("Mul", hidden, float(np.finfo(np.float32).min))
        x = self._embed()
        for layer in range(LAYERS):
            name = f"bert.encoder.layer.{layer}"
            mixed = self._attend(x, penalties, f"{name}.attention.self")
            x = self._add_to(x, mixed, f"{name}.attention.output")
            wide = self.gelu(self._linear(x, f"{name}.intermediate.dense"))
            x = self._add_to(x, wide, f"{name}.output", OUTPUT if layer == LAYERS - 1 else "")
        return self.save(x, path, opset=17, dims=[*DIMS, WIDTH])


def write(path: Path) -> Path:
    """Keeps a file that is newer than this script."""
    if not path.exists() or path.stat().st_mtime < Path(__file__).stat().st_mtime:
        weights = hf_hub_download(pretrained.REPOSITORIES["bert"], "model.safetensors")
        partial = path.with_name(f"partial-{path.name}")
        Bert(read_safetensors(Path(weights))).write(partial).replace(path)
    return path
