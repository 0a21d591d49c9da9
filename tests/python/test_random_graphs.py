"""The random graphs of graph_property_test, in ONNX Runtime.

That test holds compiled code to the reference interpreter, which shares the importer's mistakes.
This one holds the interpreter to an engine that shares nothing with it.
"""

import collections
import functools
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from graphs import ROOT

GRAPHS = 250
# ONNX Runtime has no kernel for some types and attributes, and takes no empty tensor in some ops.
REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.NotImplemented)
REFUSALS += (errors.RuntimeException,)
FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
EXTREMES = ("MaxPool", "ReduceMax", "ReduceMin", "ScatterElements", "ScatterND")
NOT_INTEGERS = (*FLOATS, TensorProto.BFLOAT16, TensorProto.BOOL)

INTEGER_SUMS = ("ReduceSum", "ReduceProd", "ReduceL1", "ReduceSumSquare", "ReduceMean")


class Steps:
    """New nodes, named after `node`."""

    def __init__(self, node, purpose):
        self.nodes = []
        self._stem = f"{node.output[0]}.{purpose}"

    def __call__(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{self._stem}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        return name

    def constant(self, value):
        return self("Constant", value=numpy_helper.from_array(np.array(value)))


def saturating_cast(step, x, to):
    dtype = helper.tensor_dtype_to_np_dtype(to)
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    top = np.floor(np.nextafter(greatest + 1.0, 0))
    x = step("Cast", x, to=TensorProto.DOUBLE)
    x = step("Where", step("IsNaN", x), 0.0, x)
    y = step("Cast", step("Clip", x, float(least), top), to=to)
    if int(top) != greatest:
        beyond = step("Cast", step("Greater", x, top), to=to)
        step("Add", y, step("Mul", beyond, dtype.type(greatest - int(top))))


def mean_that_is_nan_of_nothing(step, node):
    mean = step("ReduceMean", *node.input, keepdims=node.attribute[0].i)
    size = step("Size", node.input[0])
    step("Add", mean, step("CastLike", step("Where", step("Equal", size, 0), np.nan, 0.0), mean))


def product_of_unsigned_weights(step, node):
    """With AVX2 alone, ONNX Runtime's sums of two products of a u8 and an i8 saturate."""
    x, weights, x_zero_point, zero_point = node.input

    def unsigned(signed):
        wide = step("Cast", signed, to=TensorProto.INT32)
        return step("Cast", step("Add", wide, np.int32(128)), to=TensorProto.UINT8)

    step("MatMulInteger", x, unsigned(weights), x_zero_point, unsigned(zero_point or np.int8(0)))


def doubt(step, node, dtype):
    """Where ONNX Runtime is known to be wrong on `node`, or None."""
    x, op = node.input[0], node.op_type
    if op == "MatMulInteger":  # It leaves a sum of no terms unwritten.
        return step("Equal", step("Shape", x, start=-1), 0)
    if dtype in FLOATS and op in EXTREMES:
        return step("IsNaN", x)  # It loses a NaN beside a number.
    if dtype not in FLOATS and op in INTEGER_SUMS:  # They saturate, where its other ops wrap.
        sizes = step("Max", step("Abs", step("Cast", x, to=TensorProto.DOUBLE)), 1.0)
        total = step("ReduceSum" if op == "ReduceMean" else op, sizes, *node.input[1:])
        return step("GreaterOrEqual", total, 2.0**31)
    return None


def refuse_if(step, condition):
    count = step("ReduceSum", step("Cast", condition, to=TensorProto.INT64))
    step("Gather", [0], count)


def settle(graph, types):
    """Spells out what Pliant documents for the results that ONNX leaves undefined.

    Also makes the calls fail on which ONNX Runtime is known to be wrong.
    """
    values = [*graph.output, *graph.value_info, *graph.input]
    types = types | {x.name: x.type.tensor_type.elem_type for x in values}
    types |= {x.name: x.data_type for x in graph.initializer}
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                settle(attribute.g, types)
        guard, step = Steps(node, "guard"), Steps(node, "step")
        if node.input and (condition := doubt(guard, node, types.get(node.input[0]))):
            refuse_if(guard, condition)
        if node.input and types.get(node.input[0]) in FLOATS:
            if node.op_type == "Cast" and node.attribute[0].i not in NOT_INTEGERS:
                saturating_cast(step, node.input[0], node.attribute[0].i)
            elif node.op_type == "ReduceMean":
                mean_that_is_nan_of_nothing(step, node)
        operands = [types.get(x) for x in node.input[:2]]
        if node.op_type == "MatMulInteger" and operands == [TensorProto.UINT8, TensorProto.INT8]:
            product_of_unsigned_weights(step, node)
        if step.nodes:
            step.nodes[-1].output[0] = node.output[0]
        nodes += guard.nodes + (step.nodes or [node])
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)


def declare_microsoft_results(graph, types):
    """ONNX's inference does not know that MatMulNBits gives the type of its scales."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                declare_microsoft_results(attribute.g, types)
        if node.op_type == "MatMulNBits":
            result = helper.make_tensor_value_info(node.output[0], types[node.input[2]], None)
            graph.value_info.append(result)


def load(model):
    declare_microsoft_results(model.graph, {x.name: x.data_type for x in model.graph.initializer})
    model = onnx.shape_inference.infer_shapes(model)
    settle(model.graph, {})
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def agrees(loops, actual, expected, tolerance):
    if loops and actual.size == expected.size == 0:
        return True  # ONNX Runtime does not know the dims of what a loop never stacked.
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if actual.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual.astype(float), expected.astype(float), 0, tolerance, equal_nan=True)


def outcomes(folder):
    """One for each call of the graph."""
    calls = sorted(folder.glob("*.pb"))
    model = onnx.load(folder / "model.onnx")
    loops = any(node.op_type == "Loop" for node in model.graph.node)
    try:
        session = load(model)
    except REFUSALS:
        yield from ["refused"] * len(calls)
        return
    names = [x.name for x in session.get_inputs()]
    tolerances = np.loadtxt(folder / "tolerances.txt", ndmin=1)
    for call in calls:
        tensors = onnx.GraphProto.FromString(call.read_bytes()).initializer
        arrays = [numpy_helper.to_array(tensor) for tensor in tensors]
        try:
            results = session.run(None, dict(zip(names, arrays, strict=False)))
        except REFUSALS:
            yield "refused"
            continue
        same = all(map(functools.partial(agrees, loops), results, arrays[len(names) :], tolerances))
        yield "same" if same else f"--seed {folder.name} differs"


@pytest.mark.parametrize("seed", range(0, 4 * GRAPHS, GRAPHS))
def test_onnx_runtime_agrees_with_the_interpreter(seed, tmp_path):
    program = ROOT / "build" / "tests" / "bin" / "graph_property_test"
    flags = ["--seed", str(seed), "--graphs", str(GRAPHS), "--export", tmp_path]
    subprocess.run([program, *flags], check=True)
    counts = collections.Counter(x for folder in tmp_path.iterdir() for x in outcomes(folder))
    assert set(counts) <= {"same", "refused"}
    assert counts["same"] > 4 * counts["refused"]
