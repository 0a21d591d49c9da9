"""A builder of ONNX models, and from it single layers and models of any depth and weight."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from parts.harness.pliant_cli import Array

SWAP = [0, 2, 1, 3]  # Between [batch, sequence, head, ...] and [batch, head, sequence, ...]
ROW = 768  # The width of the single layers

Dims = Sequence[str | int]
Operand = str | Array | float | list[int]


def tensor(name: str, dims: Dims | None, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, dims)


class Graph:
    """Builds a model, node by node. A value is known by its name."""

    def __init__(self, element: int = TensorProto.FLOAT, **inputs: Dims) -> None:
        self._inputs = [tensor(name, dims, element) for name, dims in inputs.items()]
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._random = np.random.default_rng(0)

    def input(self, name: str, dims: Dims) -> str:
        self._inputs.append(tensor(name, dims))
        return name

    def output(self, name: str, dims: Dims | None = None) -> str:
        self._outputs.append(tensor(name, dims))
        return name

    def node(self, kind: str, *operands: Operand, name: str = "", **attributes: Any) -> str:  # noqa: ANN401
        """An operand that is not a name becomes a constant."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = name or f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Array | float | list[int]) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._constants.append(numpy_helper.from_array(array, f"w{len(self._constants)}"))
        return self._constants[-1].name

    def weight(self, *dims: int) -> str:
        return self.constant((self._random.random(dims, np.float32) - 0.5) * dims[-1] ** -0.5)

    def linear(self, x: str, depth: int, width: int) -> str:
        product = self.node("MatMul", x, self.weight(depth, width))
        return self.node("Add", product, self.weight(width))

    def gelu(self, x: str) -> str:
        """The exact GELU, in the nodes that PyTorch exports below opset 20."""
        gate = self.node("Add", self.node("Erf", self.node("Div", x, 2**0.5)), 1.0)
        return self.node("Mul", self.node("Mul", x, gate), 0.5)

    def save(
        self,
        result: str,
        path: Path,
        external: bool = False,
        opset: int = 18,
        dims: Dims | None = None,
    ) -> Path:
        self.output(result, dims)
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, self._outputs)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9
        )
        while self._constants:  # One at a time, because protobuf copies no message past 2 GiB.
            model.graph.initializer.append(self._constants.pop())
        onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
        return path


def decoder(layers: int, path: Path) -> Path:
    """Narrow layers that share a mask, keep a cache and compute their shapes, as an export does."""
    width, heads = 32, 2
    g, x = Graph(x=["batch", "sequence", width]), "x"
    mask = g.node("Neg", g.input("mask", ["batch", 1, "sequence", "total"]))
    for layer in range(layers):
        rows = g.node("Shape", x, end=2)
        split = g.node("Concat", rows, [heads, width // heads], axis=0)
        q, *fresh = (
            g.node("Transpose", g.node("Reshape", g.linear(x, width, width), split), perm=SWAP)
            for _ in range(3)
        )
        cache: list[str | int] = ["batch", heads, "past", width // heads]
        k, v = (
            g.output(g.node("Concat", g.input(f"past_{layer}_{i}", cache), part, axis=2))
            for i, part in enumerate(fresh)
        )
        scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 1, 3, 2]))
        mixed = g.node("MatMul", g.node("Softmax", g.node("Add", scores, mask)), v)
        mixed = g.node("Reshape", g.node("Transpose", mixed, perm=SWAP), g.node("Shape", x))
        x = g.node("Add", x, g.linear(mixed, width, width))
        x = g.node("LayerNormalization", x, g.weight(width), g.weight(width))
        hidden = g.node("Relu", g.linear(x, width, 2 * width))
        x = g.node("Add", x, g.linear(hidden, 2 * width, width))
        x = g.node("LayerNormalization", x, g.weight(width), g.weight(width))
    return g.save(x, path)


def chain(links: int, path: Path) -> Path:
    """Element-wise ops only, three to a link."""
    g, x = Graph(x=["rows", 32]), "x"
    for _ in range(links):
        x = g.node("Add", g.node("Tanh", g.node("Mul", x, g.weight(32))), x)
    return g.save(x, path)


def heavy(layers: int, path: Path, external: bool) -> Path:
    """64 MiB to a layer, in weights that have to be transposed, as nn.Linear's are."""
    g, x = Graph(x=["rows", 4096]), "x"
    for _ in range(layers):
        product = g.node("Gemm", x, g.weight(4096, 4096), g.weight(4096), transB=1)
        x = g.node("Add", x, g.node("Tanh", product))
    return g.save(x, path, external)


def softmax(path: Path) -> Path:
    g = Graph(x=["rows", ROW])
    return g.save(g.node("Softmax", "x"), path)


def layer_norm(path: Path) -> Path:
    g = Graph(x=["rows", ROW])
    return g.save(g.node("LayerNormalization", "x", g.weight(ROW), g.weight(ROW)), path)


def bias_gelu(path: Path) -> Path:
    g = Graph(x=["rows", ROW])
    return g.save(g.gelu(g.node("Add", "x", g.weight(ROW))), path)


def relu(path: Path) -> Path:
    """One column, so that a call on one row is all overhead."""
    g = Graph(x=["rows", 1])
    return g.save(g.node("Relu", "x"), path)
