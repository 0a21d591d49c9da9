"""The models that compare.py times, and the input sizes, or cells, at which it times them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from parts.harness.pliant_cli import CompiledModel, Inputs
from parts.models import pretrained, seeded_inputs, synthetic

Family = Literal["encoder", "decoder", "image", "chain", "floor"]


@dataclass(frozen=True)
class Cell:
    name: str
    sizes: tuple[int, ...]  # For the dynamic dims, in the order in which the inputs name them


@dataclass(frozen=True)
class Transformer:
    layers: int
    heads: int
    width: int


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    family: Family
    cells: tuple[Cell, ...]  # The cheapest first
    transformer: Transformer | None = None
    repository: str | None = None  # Has the same weights for PyTorch.
    write: Callable[[Path], Path] | None = None  # Makes the ONNX file, if it is not an export.

    def onnx_path(self, exports: Path, cache: Path) -> Path:
        if self.write:
            return self.write(cache / "model.onnx")
        if self.name == "minilm":
            return pretrained.minilm()
        return pretrained.exported_path(exports, self.name)


def next_token(past: int) -> Cell:
    return Cell(f"past{past}", (1, 1, past + 1, past))  # batch, sequence, total, past


TEXTS = tuple(
    Cell(f"{batch}x{length}", (batch, length))
    for batch, length in [(1, 8), (1, 17), (1, 32), (1, 64), (1, 128), (1, 384), (8, 128)]
)
NEXT_TOKENS = (next_token(128), next_token(768))
PROMPT = Cell("prompt128", (1, 128, 128, 0))
IMAGES = (Cell("224x224", (1, 224, 224)), Cell("320x256", (1, 320, 256)))
IN_CACHE = Cell("in-cache", (128,))  # 0.4 MB in, and as much out
OUT_OF_CACHE = Cell("out-of-cache", (32768,))  # 101 MB


def export(
    name: str, title: str, family: Family, cells: tuple[Cell, ...], sizes: Transformer | None = None
) -> Workload:
    return Workload(name, title, family, cells, sizes, pretrained.REPOSITORIES[name])


def chain(name: str, title: str, write: Callable[[Path], Path]) -> Workload:
    return Workload(name, title, "chain", (IN_CACHE, OUT_OF_CACHE), write=write)


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload(
            "minilm",
            "MiniLM-L6",
            "encoder",
            TEXTS,
            Transformer(6, 12, 384),
            pretrained.MINILM_WEIGHTS,
        ),
        export("bert", "BERT-base", "encoder", TEXTS, Transformer(12, 12, 768)),
        export("gpt2", "GPT-2", "decoder", (*NEXT_TOKENS, PROMPT), Transformer(12, 12, 768)),
        export(
            "smollm2", "SmolLM2-135M", "decoder", (*NEXT_TOKENS, PROMPT), Transformer(30, 9, 576)
        ),
        export("resnet", "ResNet-50", "image", IMAGES),
        chain("softmax", "Softmax", synthetic.softmax),
        chain("layernorm", "LayerNorm", synthetic.layer_norm),
        chain("gelu", "Bias-GELU", synthetic.bias_gelu),
        Workload("floor", "An empty call", "floor", (Cell("1x1", (1,)),), write=synthetic.relu),
    ]
}


def make_inputs(model: CompiledModel, report: Mapping[str, Any], cell: Cell) -> Inputs:
    """`report` is the model's own."""
    dims = seeded_inputs.dims_for(report, "x".join(map(str, cell.sizes)))
    inputs = seeded_inputs.make_inputs(report, dims)
    if "position_ids" in inputs:
        batch, _, total, past = cell.sizes
        inputs["position_ids"] = np.tile(np.arange(past, total), (batch, 1))
        if past:  # A real cache, because a random one makes the logits ill-conditioned.
            prompt = make_inputs(model, report, Cell("", (batch, past, past, 0)))
            inputs |= zip(cache_names(inputs), model.run(prompt)[1:], strict=True)
    return inputs


def cache_names(inputs: Inputs) -> list[str]:
    return [name for name in inputs if name.startswith("past_key_values.")]


def streamed_weight_bytes(path: Path) -> int:
    """Of the weights that every call reads whole, which leaves out tables that it looks up."""
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(
        math.prod(weight.dims) * onnx.helper.tensor_dtype_to_np_dtype(weight.data_type).itemsize
        for weight in graph.initializer
        if weight.name in read
    )


def work(workload: Workload, cell: Cell, inputs: Inputs, path: Path) -> int | None:
    """The flops of an encoder's matmuls, or the bytes to move where memory is the limit."""
    if workload.family == "encoder" and (sizes := workload.transformer):
        batch, length = cell.sizes  # The feed-forward part is four times as wide as the rest.
        return sizes.layers * batch * length * (24 * sizes.width**2 + 4 * length * sizes.width)
    if cell == OUT_OF_CACHE:
        return 2 * inputs["x"].nbytes
    if cell in NEXT_TOKENS:
        cache = sum(inputs[name].nbytes for name in cache_names(inputs))
        return streamed_weight_bytes(path) + cache
    return None
