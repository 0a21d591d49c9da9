"""A region as a Pliant model that takes and gives what the region's graph does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from onnxscript import ir
from torch.fx import GraphModule

from pliant._torch import nodes, translation
from pliant._torch.onnx_model import compile_onnx

_Array = NDArray[Any]


def _to_array(tensor: torch.Tensor) -> _Array:
    if tensor.dtype == torch.bfloat16:
        return np.asarray(_to_array(tensor.view(torch.int16)).view(ml_dtypes.bfloat16))
    # Tensor.numpy() would forbid the caller to resize the tensor ever after.
    return np.from_dlpack(tensor.detach().resolve_neg())


def _to_tensor(array: _Array) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _to_size_carrier(size: int) -> _Array:
    """Pliant reasons about dims, but not about data. So a size goes in as an empty tensor's dim."""
    return np.empty((size, 0), np.uint8)


def _replace_by_dim(graph: Any, scalar: Any, tensor: Any, axis: int) -> None:
    dims = ir.node("Shape", [tensor], {"start": axis, "end": axis + 1})
    size = ir.node("Squeeze", dims.outputs)
    graph.insert_before(graph[0], [dims, size])
    ir.convenience.replace_all_uses_with(scalar, size.outputs[0])


def _widen(graph: Any, scalar: Any) -> None:
    """The exporter takes a Python float for an f32. Only what it does not cast need be one."""
    scalar.dtype = ir.DataType.DOUBLE
    uses = [use for use in scalar.uses() if use.node.op_type != "Cast"]
    narrow = ir.node("Cast", [scalar], {"to": ir.DataType.FLOAT})
    graph.insert_before(graph[0], narrow)
    for node, index in uses:
        node.replace_input_with(index, narrow.outputs[0])


class Executable:
    """`constants` has the arguments to compile in, by position.

    Raises TranslationError or pliant.Error for a region that cannot be compiled.
    """

    def __init__(
        self, region: GraphModule, constants: Mapping[int, torch.Tensor], options: dict[str, Any]
    ) -> None:
        results = region.graph.output_node().args[0]
        orders = [nodes.memory_order(nodes.value(node)) or [] for node in results]
        model = translation.translate(region, orders)
        traced = [nodes.value(node) for node in region.graph.find_nodes(op="placeholder")]
        self._inputs: list[tuple[str, int, Callable[[Any], _Array]]] = []
        self._bind_inputs(model.graph, traced, constants)
        # What comes after the region counts on the strides that tracing gave its results.
        self._outputs = [
            (output.name, None if order == sorted(order) else np.argsort(order).tolist())
            for output, order in zip(model.graph.outputs, orders, strict=True)
        ]
        self._model = compile_onnx(model, options)

    def _bind_inputs(
        self, graph: Any, traced: Sequence[Any], constants: Mapping[int, torch.Tensor]
    ) -> None:
        values = list(graph.inputs)
        graph.inputs.clear()
        dims: dict[str, tuple[Any, int]] = {}

        def add(value: Any, position: int, convert: Callable[[Any], _Array]) -> None:
            graph.inputs.append(value)
            self._inputs.append((value.name, position, convert))
            for axis, dim in enumerate(value.shape):
                dims.setdefault(str(dim), (value, axis))

        for position, value in enumerate(values):
            if position in constants:
                value.const_value = translation.constant(constants[position], value.name)
                graph.register_initializer(value)
            elif isinstance(traced[position], torch.Tensor):
                add(value, position, _to_array)
        for position, (value, scalar) in enumerate(zip(values, traced, strict=True)):
            if nodes.is_natural(scalar):
                name = str(scalar)
                if name not in dims:
                    dim = int(name) if name.isdigit() else name
                    carrier = ir.val(f"size:{position}", ir.DataType.UINT8, [dim, 0])
                    add(carrier, position, _to_size_carrier)
                _replace_by_dim(graph, value, *dims[name])
            elif not isinstance(scalar, torch.Tensor):
                if isinstance(scalar, float | torch.SymFloat):
                    _widen(graph, value)
                elif isinstance(scalar, bool):
                    value.dtype = ir.DataType.BOOL
                add(value, position, np.array)

    def __call__(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        results = self._model.run(
            {name: convert(arguments[position]) for name, position, convert in self._inputs}
        )
        return [
            _to_tensor(results[name] if axes is None else results[name].transpose(axes))
            for name, axes in self._outputs
        ]
