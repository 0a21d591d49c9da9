"""A model of one operator, with its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from parts.harness.pliant_cli import Array

Fill = Callable[[np.random.Generator, Sequence[int]], Array]


def normal(random: np.random.Generator, shape: Sequence[int]) -> Array:
    return random.standard_normal(shape, np.float32)


def between(low: float, high: float, dtype: DTypeLike = np.float32) -> Fill:
    if np.dtype(dtype).kind == "f":
        return lambda random, shape: random.uniform(low, high, shape).astype(dtype)
    return lambda random, shape: random.integers(int(low), int(high), shape).astype(dtype)


def chance(of_true: float) -> Fill:
    return lambda random, shape: random.random(shape) < of_true


@dataclass(frozen=True)
class Operand:
    """In `shape`, as in "1 64! 56 56", the sizes marked ! are static, and the others dynamic."""

    shape: str
    fill: Fill = normal
    is_weight: bool = False

    def sizes(self) -> list[int]:
        return [int(size.rstrip("!")) for size in self.shape.split()]

    def declared(self) -> list[int | str]:
        """Dynamic dims of one size share a name, as they would in an export."""
        return [int(s[:-1]) if s.endswith("!") else f"size_{s}" for s in self.shape.split()]


def weight(shape: str, fill: Fill | None = None) -> Operand:
    return Operand(shape, fill or between(-0.1, 0.1), is_weight=True)


def constant(values: object, dtype: DTypeLike = np.int64) -> Array:
    return np.array(values, dtype)


def real(values: object) -> Array:
    return constant(values, np.float32)


@dataclass
class Case:
    op: str
    operands: Sequence[Operand | Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 21
    # The greatest difference from ONNX Runtime, over its greatest value, unless it is random.
    tolerance: float | None = 1e-4

    def __str__(self) -> str:
        shapes = ["x".join(map(str, x.sizes())) for x in self.operands if isinstance(x, Operand)]
        shown = [f"{k}={v}" for k, v in self.attributes.items() if isinstance(v, int | str | list)]
        shown += [
            str(x.tolist()) for x in self.operands if isinstance(x, np.ndarray) and x.size < 9
        ]
        return " ".join([self.op, *shapes[:3], *(text.replace(" ", "") for text in shown)])

    def build(self) -> tuple[bytes, dict[str, Array]]:
        random = np.random.default_rng(0)
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        inputs, weights, feed = [], [], {}
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Operand):
                values = np.asarray(operand.fill(random, operand.sizes()))
                if operand.is_weight:
                    weights.append(numpy_helper.from_array(values, name))
                    continue
                element = helper.np_dtype_to_tensor_dtype(values.dtype)
                inputs.append(helper.make_tensor_value_info(name, element, operand.declared()))
                feed[name] = values
            elif operand is not None:
                weights.append(numpy_helper.from_array(operand, name))
        results = [f"y{i}" for i in range(self.outputs)]
        domain, _, op = self.op.rpartition(".")
        node = helper.make_node(op, names, results, domain=domain, **self.attributes)
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        graph = helper.make_graph([node], "case", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return model.SerializeToString(), feed


def case(
    op: str,
    *operands: Operand | Array | str | None,
    outputs: int = 1,
    opset: int = 21,
    tolerance: float | None = 1e-4,
    **attributes: object,
) -> Case:
    """A string is an operand of normal floats."""
    given = [Operand(x) if isinstance(x, str) else x for x in operands]
    return Case(op, given, attributes, outputs, opset, tolerance)
