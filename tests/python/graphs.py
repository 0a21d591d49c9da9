"""Small ONNX models for the tests."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).parents[2]
ENCODER = ROOT / "examples" / "tiny_encoder" / "model.onnx"

node = helper.make_node


def value(name, shape, dtype=np.float32):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def model(nodes, inputs, outputs, **weights):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, tensors)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def unary(op, shape=("rows", "columns"), dtype=np.float32):
    return model([node(op, ["x"], ["y"])], [value("x", shape, dtype)], [value("y", shape, dtype)])


def mixed():
    """Has a default, an unnamed dim, a scalar, a computed dim and one that depends on data."""
    nodes = [
        node("Add", ["x", "bias"], ["sum"]),
        node("Concat", ["sum", "sum"], ["doubled"], axis=0),
        node("Neg", ["number"], ["negated"]),
        node("NonZero", ["sum"], ["positions"]),
    ]
    inputs = [value("x", ["n", None, 2]), value("bias", [2]), value("number", [], np.int64)]
    outputs = [
        value("sum", ["n", None, 2]),
        value("doubled", ["twice", None, 2]),
        value("negated", [], np.int64),
        helper.make_tensor_value_info("positions", TensorProto.INT64, None),
    ]
    return model(nodes, inputs, outputs, bias=np.array([1, 2], np.float32))


def counting_loop():
    """Adds 1 to x, `trips` times."""
    body = helper.make_graph(
        [node("Identity", ["go"], ["again"]), node("Add", ["before", "one"], ["after"])],
        "body",
        [value("i", [], np.int64), value("go", [], bool), value("before", ["n"])],
        [value("again", [], bool), value("after", ["n"])],
    )
    return model(
        [node("Loop", ["trips", "", "x"], ["y"], body=body)],
        [value("trips", [], np.int64), value("x", ["n"])],
        [value("y", ["n"])],
        one=np.ones((), np.float32),
    )


FOREVER = {"trips": np.array(2**62), "x": np.zeros(4, np.float32)}


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(0, 50, (batch, length))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
