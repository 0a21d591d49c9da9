"""Models in ONNX's text form, compared with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

import pliant

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def parse(graph, opset=21, **weights):
    imports = f'"" : {opset}, "com.microsoft" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def by_name(model, call):
    return {x.name: np.asarray(array) for x, array in zip(model.graph.input, call, strict=False)}


def expect_close(results, wanted, tolerance=2e-5):
    for actual, expected in zip(results, wanted, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected)
            continue
        greatest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, 0, tolerance * greatest)


def agrees(model, *calls, tolerance=2e-5, **options):
    """One session serves all the calls, each of which is the inputs in order. Returns it."""
    ours = pliant.InferenceSession(model.SerializeToString(), **options)
    theirs = reference(model)
    for call in calls:
        feed = by_name(model, call)
        expect_close(ours.run(None, feed), theirs.run(None, feed), tolerance)
    return ours
