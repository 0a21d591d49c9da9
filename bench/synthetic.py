"""Models of any depth and weight, and single layers, for measuring the compiler."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pliant_cli import Array

SWAP = [0, 2, 1, 3]  # Between [batch, sequence, head, ...] and [batch, head, sequence, ...]
ROW = 768  # The width of the single layers


class Graph:
    """Builds a model from `x`, of dims [*dims, width]."""

    def __init__(self, dims: Sequence[str], width: int | str) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._random = np.random.default_rng(0)
        self.input("x", [*dims, width])

    def input(self, name: str, dims: Sequence[str | int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, dims))
        return name

    def output(self, name: str) -> str:
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return name

    def node(self, kind: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{kind}_{len(self._nodes)}"
        node = helper.make_node(kind, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*entry) for entry in attributes.items())
        self._nodes.append(node)
        return name

    def constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"w{len(self._constants)}"))
        return self._constants[-1].name

    def weight(self, *dims: int) -> str:
        return self.constant((self._random.random(dims, np.float32) - 0.5) * dims[-1] ** -0.5)

    def linear(self, x: str, depth: int, width: int) -> str:
        product = self.node("MatMul", x, self.weight(depth, width))
        return self.node("Add", product, self.weight(width))

    def save(self, result: str, path: Path, external: bool = False) -> Path:
        self.output(result)
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, self._outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
        while self._constants:  # One at a time, because protobuf copies no message past 2 GiB.
            model.graph.initializer.append(self._constants.pop())
        onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
        return path


def decoder(layers: int, path: Path) -> Path:
    """Narrow layers that share a mask, keep a cache and compute their shapes, as an export does."""
    width, heads = 32, 2
    g, x = Graph(["batch", "sequence"], width), "x"
    mask = g.node("Neg", g.input("mask", ["batch", 1, "sequence", "total"]))
    for layer in range(layers):
        rows = g.node("Shape", x, end=2)
        split = g.node("Concat", rows, g.constant(np.array([heads, width // heads])), axis=0)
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
    g, x = Graph(["rows"], 32), "x"
    for _ in range(links):
        x = g.node("Add", g.node("Tanh", g.node("Mul", x, g.weight(32))), x)
    return g.save(x, path)


def heavy(layers: int, path: Path, external: bool) -> Path:
    """64 MiB to a layer, in weights that have to be transposed, as nn.Linear's are."""
    g, x = Graph(["rows"], 4096), "x"
    for _ in range(layers):
        product = g.node("Gemm", x, g.weight(4096, 4096), g.weight(4096), transB=1)
        x = g.node("Add", x, g.node("Tanh", product))
    return g.save(x, path, external)


def softmax(path: Path) -> Path:
    g = Graph(["rows"], ROW)
    return g.save(g.node("Softmax", "x"), path)


def layer_norm(path: Path) -> Path:
    g = Graph(["rows"], ROW)
    return g.save(g.node("LayerNormalization", "x", g.weight(ROW), g.weight(ROW)), path)


def bias_gelu(path: Path) -> Path:
    """The exact GELU, in the nodes that PyTorch exports below opset 20."""
    g = Graph(["rows"], ROW)
    root, one, half = (g.constant(np.array(value, np.float32)) for value in (2**0.5, 1, 0.5))
    x = g.node("Add", "x", g.weight(ROW))
    gate = g.node("Add", g.node("Erf", g.node("Div", x, root)), one)
    return g.save(g.node("Mul", g.node("Mul", x, gate), half), path)


def relu(path: Path) -> Path:
    """One column, so that a call on one row is all overhead."""
    g = Graph(["rows"], 1)
    return g.save(g.node("Relu", "x"), path)
