"""Writes Values down as an ONNX graph."""

import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence

import onnx
import torch
from onnx import helper

from pliant._torch.values import Operation, Value, onnx_type

_OPSET = 29  # The first with Log1p and Expm1


class Graph:
    """Fills `proto`. A branch may use what has been written to the graph `outer`."""

    def __init__(self, proto: onnx.GraphProto, outer: "Graph | None" = None) -> None:
        self.proto = proto
        proto.name = "pytorch"
        self._names: ChainMap[Operation, list[str]] = (
            outer._names.new_child() if outer else ChainMap()
        )
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()

    def add_input(self, name: str, dtype: torch.dtype, dims: Sequence[int | str]) -> Value:
        self.proto.input.append(helper.make_tensor_value_info(name, onnx_type(dtype), dims))
        value = Value(Operation("Input"), dtype, dims=tuple(dims))
        self._names[value.operation] = [name]
        return value

    def add_output(self, name: str, value: Value) -> None:
        source = self.write(value, "output")
        self.proto.node.append(helper.make_node("Identity", [source], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, onnx_type(value.dtype), None))

    def number(self) -> int:
        """One that no other name in the model has."""
        return next(self._numbers)

    def write(self, value: Value, origin: str) -> str:
        """Adds the nodes that `value` still lacks, each called "ORIGIN#NUMBER". Gives its name."""
        operation = value.operation
        if operation not in self._names:
            inputs = ["" if item is None else self.write(item, origin) for item in operation.inputs]
            name = f"{origin}#{self.number()}"
            outputs = [f"{name}:{index}" for index in range(operation.result_count)]
            if operation.type == "Constant":
                array = operation.attributes["value"]
                self.proto.initializer.add(
                    name=outputs[0],
                    data_type=onnx_type(value.dtype),
                    dims=array.shape,
                    raw_data=array.tobytes(),
                )
            else:
                node = helper.make_node(
                    operation.type, inputs, outputs, name, **operation.attributes
                )
                self.proto.node.append(node)
            self._names[operation] = outputs
        return self._names[operation][value.index]


def new_model() -> tuple[onnx.ModelProto, Graph]:
    model = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", _OPSET)])
    return model, Graph(model.graph)
