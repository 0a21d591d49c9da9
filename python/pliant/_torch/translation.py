"""Turns a functional ATen graph into ONNX, as far as the allow-list admits its operators."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import onnx
import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from pliant._torch import (
    allow_list,
    cuda_attention,
    custom_operators,
    nodes,
    operators,  # noqa: F401 (fills the list)
    scalars,
)
from pliant._torch.onnx_graph import Graph
from pliant._torch.values import (
    NotAdmittedError,
    Operation,
    Value,
    cast,
    op,
    require,
    reshape,
    unsqueeze,
    where,
)

aten = torch.ops.aten

_ASSERTIONS = (aten._assert_async, aten._assert_scalar)
# Static dtypes and shapes settle the first, and PyTorch adds an assertion for each of the others.
_WITHOUT_EFFECT = (
    aten._assert_tensor_metadata,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
)


def dims_of(tensor: torch.Tensor) -> tuple[int | str, ...]:
    names = map(str, tensor.shape)
    return tuple(int(name) if name.isdigit() else name for name in names)


def _described(value: Any, traced: Any) -> Any:
    """Adds what tracing knew to a Value, or to each of a list."""
    if value is None:
        return None
    if isinstance(traced, list | tuple):
        return [_described(*pair) for pair in zip(value, traced, strict=True)]
    if isinstance(traced, torch.Tensor):
        return replace(value, dims=dims_of(traced), is_number=False)
    return scalars.as_number(value, traced)


def _stand_in(node: Node) -> Any:
    traced = nodes.value(node)
    dtype = traced.dtype if isinstance(traced, torch.Tensor) else scalars.dtype_of(traced)
    return _described(Value(Operation("Input"), dtype), traced)


def _call(node: Node, operand: Callable[[Node], Any]) -> Any:
    """The Value of an operator's result, or a list of them."""
    if nodes.is_its_operand(node):
        return operand(node.args[0])
    if nodes.is_scalar(node):
        return scalars.translate(node, operand)
    is_cuda_attention = node.target in nodes.CUDA_ATTENTION
    is_custom = custom_operators.is_defined(node.target)
    is_known = is_cuda_attention or is_custom or node.target in allow_list.ENTRIES
    require(is_known, "is not on the allow-list")
    args, kwargs = map_arg((node.args, node.kwargs), operand)
    traced = nodes.value(node)
    arguments = allow_list.by_name(node.target, args, kwargs)
    if is_cuda_attention:
        results = cuda_attention.translate(node.target, arguments)
    else:
        dtypes = [tensor.dtype for tensor in tree_leaves(traced)]
        translate_call = custom_operators.translate if is_custom else allow_list.translate_call
        results = translate_call(node.target, arguments, dtypes)
    if isinstance(traced, torch.Tensor):
        return results[0]
    for user in filter(nodes.is_item, node.users):
        is_missing = bool(user.users) and results[user.args[1]] is None
        require(not is_missing, f"is not admitted where its result {user.args[1]} is read")
    return results


def refusal(node: Node) -> str | None:
    """Why an operator may not run in Pliant, if it may not."""
    try:
        _call(node, _stand_in)
    except NotAdmittedError as error:
        return str(error)
    return None


def refusals(module: GraphModule) -> list[str]:
    """Names each operator that keeps the whole graph from being translated."""
    found = []
    for node in module.graph.nodes:
        if node.op != "call_function" or nodes.is_item(node):
            continue
        if node.target is torch.ops.higher_order.cond:
            for branch in node.args[1:3]:
                found += refusals(operator.attrgetter(branch.target)(module))
        elif nodes.packet(node) not in _ASSERTIONS + _WITHOUT_EFFECT and (cause := refusal(node)):
            found.append(f"{node.target} {cause}")
    return list(dict.fromkeys(found))


def _branch(module: GraphModule, outer: Graph, operands: Sequence[Value]) -> onnx.GraphProto:
    graph = Graph(onnx.GraphProto(), outer)
    for result in translate(module, graph, operands):
        graph.add_output(f"branch#{graph.number()}", result)
    return graph.proto


def _cond(node: Node, graph: Graph, known: dict[Node, Any]) -> list[Value]:
    predicate, chosen, other, operands = map_arg(node.args, known.__getitem__)
    branches = {
        "then_branch": _branch(chosen, graph, operands),
        "else_branch": _branch(other, graph, operands),
    }
    traced = nodes.value(node)
    choice = Operation("If", [cast(predicate, torch.bool)], branches, len(traced))
    dtypes = (item.dtype if torch.is_tensor(item) else scalars.dtype_of(item) for item in traced)
    return [Value(choice, dtype, index) for index, dtype in enumerate(dtypes)]


def _asserted(result: Value, condition: Value) -> Value:
    """ONNX has no assertion, but an index out of range fails a call."""
    index = where(reshape(cast(condition, torch.bool), []), cast(0, torch.int64), 1)
    return op("Gather", unsqueeze(result, 0), index, axis=0)


def translate(module: GraphModule, graph: Graph, inputs: Sequence[Any]) -> list[Any]:
    """Writes a graph that has no refusals, and gives its results, which are Values or constants.

    `inputs` has a Value for each placeholder, or else the constant that it stands for.
    """
    known: dict[Node, Any] = {}
    assertions = []
    for node, value in zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True):
        known[node] = _described(value, nodes.value(node)) if isinstance(value, Value) else value
    for node in module.graph.nodes:
        if node.op == "get_attr":
            known[node] = operator.attrgetter(node.target)(module)
        elif node.op != "call_function" or nodes.packet(node) in _WITHOUT_EFFECT:
            continue
        elif nodes.packet(node) in _ASSERTIONS:
            message = str(node.args[1]) if len(node.args) > 1 else node.name
            assertions.append((map_arg(node.args[0], known.__getitem__), message))
        elif nodes.is_item(node):
            known[node] = known[node.args[0]][node.args[1]]
        elif node.target is torch.ops.higher_order.cond:
            known[node] = _described(_cond(node, graph, known), nodes.value(node))
        else:
            known[node] = _described(_call(node, known.__getitem__), nodes.value(node))
        if isinstance(known.get(node), Value):
            graph.write(known[node], node.args[0].name if nodes.is_item(node) else node.name)
    results = list(map_arg(module.graph.output_node().args[0], known.__getitem__))
    for condition, message in assertions:
        for place, result in enumerate(results):
            if isinstance(result, Value):
                results[place] = _asserted(result, condition)
                graph.write(results[place], f"assertion: {message}")
    return results
