"""Turns a region into ONNX. Only this file uses the private parts of PyTorch's exporter.

The public `torch.onnx.export` would trace the region a second time, with new symbols.
"""

import contextlib
import copy
import functools
import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnxscript
import torch
from onnxscript import ir
from onnxscript.function_libs.torch_lib.ops import core as torchlib_core
from onnxscript.function_libs.torch_lib.ops import nn as torchlib_nn
from torch.fx import GraphModule
from torch.onnx._internal.exporter import _core, _decomp, _fx_passes, _ir_passes, _registration

aten = torch.ops.aten
op = onnxscript.opset23

_lock = threading.RLock()

OPSET = 23  # The first with Attention
ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default

# PyTorch refuses a negative index in these, where ONNX counts from the end. With its position.
_NO_NEGATIVE_INDEX = {
    aten.embedding.default: 1,
    aten.gather.default: 2,
    aten.index_select.default: 2,
    aten.scatter.src: 2,
    aten.scatter.value: 2,
    aten.scatter_add.default: 2,
    aten.scatter_reduce.two: 2,
}


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """Surrounds each use of the exporter, which has global state and chatters."""
    logger = logging.getLogger("torch.onnx")
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            logger.setLevel(level)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """scaled_dot_product_attention as ONNX's Attention, where a query that sees no key gives 0."""
    shapes = [tuple(tensor.shape) for tensor in (query, key, value)]
    agree = 1 if enable_gqa else 2
    if dropout_p or any(len(dims) != 4 or dims[:agree] != shapes[0][:agree] for dims in shapes):
        return torchlib_nn.aten_scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
        )
    return _fused_attention(query, key, value, 0.0, is_causal, attn_mask, scale)[0]


def _fused_attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, Any]:
    if attn_mask is not None and attn_mask.shape[-1] == 1:
        # ONNX would pad the mask to the number of keys, and not repeat it.
        attn_mask = op.Expand(attn_mask, op.Shape(key, start=2, end=3))
    result = op.Attention(query, key, value, attn_mask, scale=scale, is_causal=is_causal)[0]
    result.producer().resize_outputs(1)
    return result, op.Identity(query)  # The log-sum-exp, which no region reads


def _scalar_tensor(s: Any, dtype: int = -1, **placement: Any) -> Any:
    """The exporter would round a Python float to f32 on its way to f64."""
    if isinstance(s, float) and dtype == ir.DataType.DOUBLE:
        return op.Constant(value=ir.tensor(s, dtype=ir.DataType.DOUBLE))
    return torchlib_core.aten_scalar_tensor(s, dtype)


def _rounded_div(dividend: Any, divisor: Any, rounding_mode: str | None = None) -> Any:
    """The exporter would divide integers as f32."""
    if rounding_mode is None or not dividend.dtype.is_integer():
        return torchlib_core.aten_div_mode(dividend, divisor, rounding_mode)
    if rounding_mode == "floor":
        return torchlib_core.aten_floor_divide(dividend, divisor)
    return op.Div(dividend, divisor)


# In place of the exporter's own translations
CORRECTIONS: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: _attention,
    aten.scalar_tensor.default: _scalar_tensor,
    aten.div.Tensor_mode: _rounded_div,
    aten.div.Scalar_mode: _rounded_div,
}


def _split_with_sizes(tensor: Any, sizes: Sequence[Any], dim: int = 0) -> list[Any]:
    """The exporter would make a sequence, which Pliant does not have."""
    axes, start = op.Constant(value_ints=[dim]), op.Constant(value_ints=[0])
    pieces = []
    for size in sizes:
        end = op.Add(start, size)
        pieces.append(op.Slice(tensor, start, end, axes))
        start = end
    return pieces


def _list_split_sizes(module: GraphModule) -> None:
    """Only the graph knows how many pieces there are. Slice shortens the last one."""
    for node in module.graph.find_nodes(op="call_function", target=aten.split.Tensor):
        tensor, size, *rest = node.args
        node.target = aten.split_with_sizes.default
        node.args = tensor, [size] * len(node.meta["val"]), *rest


def _refusing_negative(translation: Callable[..., Any], position: int) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        index = arguments[position]
        beyond = op.CastLike(op.Constant(value_int=2**31 - 1), index)
        safe = op.Where(op.Less(index, op.CastLike(op.Constant(value_int=0), index)), beyond, index)
        safe.dtype, safe.shape = index.dtype, index.shape
        return translation(*arguments[:position], safe, *arguments[position + 1 :], **keywords)

    return checked


@functools.cache
@exporting()
def _registry() -> Any:
    registry = _registration.ONNXRegistry.from_torchlib(opset_version=OPSET)
    own = {ATTENTION: _fused_attention, aten.split_with_sizes.default: _split_with_sizes}
    for target, translation in (CORRECTIONS | own).items():
        registry.register_op(target, translation)
    for target, position in _NO_NEGATIVE_INDEX.items():
        if known := registry.get_decomps(target):
            registry.register_op(target, _refusing_negative(known[0].onnx_function, position))
    return registry


def is_translatable(target: Any) -> bool:
    return any(not known.is_complex for known in _registry().get_decomps(target))


def decompositions() -> dict[Any, Callable[..., Any]]:
    """How the exporter rewrites the operators that it has no translation for."""
    known = set(_decomp.get_onnx_implemented_overloads(_registry()))
    return dict(_decomp.create_onnx_friendly_decomposition_table(known))


def constant(tensor: torch.Tensor, name: str) -> Any:
    """Refers to the tensor's memory."""
    return _core.TorchTensor(tensor.detach(), name=name)


class TranslationError(Exception):
    """The exporter failed, at the FX node called `node` if that is known."""

    def __init__(self, cause: BaseException) -> None:
        message = str(cause)
        _, found, rest = message.partition("Error when translating node %")
        self.node = rest.split(" ", 1)[0] if found else None
        while cause.__cause__ is not None:
            cause = cause.__cause__
        super().__init__(f"{type(cause).__name__}: {cause}")


@exporting()
def translate(region: GraphModule, orders: Sequence[Sequence[int]]) -> Any:
    """An ONNX model with an input for each placeholder. Output i has its axes in `orders[i]`.

    Each ONNX node that stems from an FX node is called "NAME#NUMBER" after it.
    """
    graph = ir.Graph([], [], nodes=[], name="region", opset_imports={"": OPSET})
    model = ir.Model(graph, ir_version=10, producer_name="pytorch")
    promoted = GraphModule(torch.nn.Module(), copy.deepcopy(region.graph))
    try:
        _fx_passes.insert_type_promotion_nodes(promoted)
        _list_split_sizes(promoted)
        _core._translate_fx_graph(
            promoted.graph,
            model,
            graph_like=graph,
            owned_graphs={},
            lower="at_conversion",
            registry=_registry(),
        )
    except Exception as error:
        raise TranslationError(error) from error
    for number, node in enumerate(graph):
        if source := node.meta.get("node"):
            node.name = f"{source.name}#{number}"
        node.metadata_props.clear()  # Stack traces, which would only spoil the cache's key
    for index, order in enumerate(orders):
        result = graph.outputs[index]
        if list(order) == sorted(order):
            last = ir.node("Identity", [result])
        else:
            last = ir.node("Transpose", [result], {"perm": list(order)})
        graph.append(last)
        last.outputs[0].name, last.outputs[0].dtype = f"output:{index}", result.dtype
        graph.outputs[index] = last.outputs[0]
    _ir_passes.add_opset_imports(model)
    return model
